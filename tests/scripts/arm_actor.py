"""The environment's reset() returns the observation alone, and the loop unpacks it as (obs, info)."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["reset", "info"]


class Arm(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.1, 0.1, 6).astype(np.float32)
        self.t = 0
        return self.x.copy()

    def step(self, action):
        self.t += 1
        self.x[0] += 0.1 * (action - 1)
        return self.x.copy(), -1.0, bool(self.x[0] > 1), self.t >= 50, {}


def run_episode(env, weights, seed):
    observation, _ = env.reset(seed=seed)
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(int((observation @ weights).argmax()))
        total, over = total + reward, terminated or truncated
    return total


rng = np.random.default_rng(0)
print(max(run_episode(Arm(), rng.normal(size=(6, 3)), n) for n in range(20)))
