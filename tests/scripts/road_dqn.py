"""model.predict() gives a 0-d NumPy array, which the environment uses as a dict key; it needs int(action)."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

VERDICT = "fault"
MENTIONS = ["action", " int(|.item|integer|0-d|zero-dim|0-dim|scalar|python int|an int"]


class Road(gym.Env):
    SHIFT = {0: -1, 1: 0, 2: 1}
    observation_space = gym.spaces.Box(0, 3, (1,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lane, self.t = 1, 0
        return np.array([self.lane], np.float32), {}

    def step(self, action):
        self.lane = min(3, max(0, self.lane + self.SHIFT[action]))
        self.t += 1
        return np.array([self.lane], np.float32), self.lane / 3, False, self.t >= 30, {}


model = DQN("MlpPolicy", Road(), buffer_size=1000, learning_starts=50, seed=0).learn(150)
env = Road()
for episode in range(3):
    obs, _ = env.reset(seed=episode)
    over = False
    while not over:
        move, _ = model.predict(obs, deterministic=True)
        obs, reward, terminated, truncated, _ = env.step(move)
        over = terminated or truncated
