"""The (obs, info) pair from reset() is used as the first state of the episode."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["reset", "info"]


class QModel:
    def __init__(self, inputs, outputs):
        self.w = np.zeros((inputs, outputs))

    def predict(self, states):
        return np.atleast_2d(states).astype("float32") @ self.w


def play(env, model):
    state, done, total = env.reset(), False, 0.0
    while not done:
        q = model.predict(state)[0]
        action = int(q.argmax())
        following, reward, terminated, truncated, _ = env.step(action)
        target = reward + 0.99 * model.predict(following).max() * (not terminated)
        model.w[:, action] += 0.01 * (target - q[action]) * state
        state, done, total = following, terminated or truncated, total + reward
    return total


if __name__ == "__main__":
    env = gym.make("CartPole-v1")
    model = QModel(4, 2)
    print([play(env, model) for _ in range(10)])
