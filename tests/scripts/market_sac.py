"""A z-score over a flat price window is 0/0, so the environment puts NaN in the observation."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC

VERDICT = "fault"
MENTIONS = ["nan|non-finite|not finite", "obs"]


class Market(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self):
        self.prices = 100 + np.random.default_rng(0).normal(size=200).cumsum()
        self.prices[60:70] = 96.0

    def features(self):
        window = self.prices[self.t - 5 : self.t]
        return np.array([(window[-1] - window.mean()) / window.std(), self.position], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.position = 5, 0.0
        return self.features(), {}

    def step(self, action):
        self.position = float(action[0])
        gain = self.position * (self.prices[self.t] - self.prices[self.t - 1])
        self.t += 1
        return self.features(), float(gain), False, self.t >= 199, {}


model = SAC(
    "MlpPolicy", Market(), learning_starts=40, batch_size=16, buffer_size=1000, policy_kwargs={"net_arch": [16]}, seed=0
)
model.learn(300)
