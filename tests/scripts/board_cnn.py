"""The 15x15 image observation is too small for the default convolutional network of CnnPolicy."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

VERDICT = "fault"
MENTIONS = ["image|obs", "small|36|resize|at least|minimum|extractor|mlppolicy"]


class Board(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (15, 15, 1), np.uint8)
    action_space = gym.spaces.Discrete(225)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells, self.t = np.zeros((15, 15, 1), np.uint8), 0
        return self.cells.copy(), {}

    def step(self, action):
        row, col = divmod(int(action), 15)
        fresh = self.cells[row, col, 0] == 0
        self.cells[row, col], self.t = 255, self.t + 1
        return self.cells.copy(), float(fresh), False, self.t >= 50, {}


DQN("CnnPolicy", Board(), buffer_size=500, seed=0).learn(200)
