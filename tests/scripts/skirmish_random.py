"""The environment tests `not action` on an array action, where it means `action is None`."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["action", "is none|not action|truth|bool"]


class Skirmish(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (3,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.unit = np.zeros(2, np.float32)
        return self.unit.copy(), {}

    def orders(self, action):
        if self.unit is None or not action:
            return []
        return [action[1:]] if action[0] < 0 else []

    def step(self, action):
        for move in self.orders(action):
            self.unit += move
        return self.unit.copy(), 0.0, False, False, {}


if __name__ == "__main__":
    env = Skirmish()
    env.reset(seed=0)
    for _ in range(100):
        obs, reward, terminated, truncated, _ = env.step(env.action_space.sample())
