"""step() returns an empty NumPy array as info instead of a dict."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import DDPG

VERDICT = "fault"
MENTIONS = ["info", "dict"]


class Filter(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (5,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (5,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taps = np.zeros(5, np.float32)
        return self.taps.copy(), {}

    def step(self, action):
        self.taps = np.clip(self.taps + 0.1 * action, -1, 1)
        extras = np.array([])
        return self.taps.copy(), -float(np.square(self.taps - 0.2).sum()), False, False, extras


env = gym.wrappers.TimeLimit(Filter(), 40)
model = DDPG("MlpPolicy", env, buffer_size=1000, policy_kwargs={"net_arch": [16]}, seed=0)
model.learn(200)
