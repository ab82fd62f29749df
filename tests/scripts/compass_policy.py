"""The observation is float64 although the space declares float32, and the float32 network rejects them."""

import gymnasium as gym
import numpy as np
import torch

VERDICT = "fault"
MENTIONS = ["obs", "float64|float32|double"]


class Compass(gym.Env):
    observation_space = gym.spaces.Box(-100, 100, (3,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def sensors(self):
        return np.array([*self.gps, self.heading], dtype=float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gps, self.heading = np.zeros(2), 0.0
        return self.sensors(), {}

    def step(self, action):
        self.heading += 0.2 * (action - 1)
        self.gps += [0.25 * np.cos(self.heading), 0.25 * np.sin(self.heading)]
        return self.sensors(), float(self.gps[0]), False, False, {}


if __name__ == "__main__":
    net = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
    env = Compass()
    x, _ = env.reset(seed=0)
    for _ in range(50):
        x, reward, terminated, truncated, _ = env.step(net(torch.from_numpy(x)[None]).argmax().item())
