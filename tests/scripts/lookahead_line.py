"""Legal: the environment resets itself in __init__ and steps deep copies of itself to give a hint."""

import copy

import gymnasium as gym
import numpy as np

VERDICT = "clean"
MENTIONS = []


class Line(gym.Env):
    observation_space = gym.spaces.Box(-20, 20, (1,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.imagined = False
        self.reset(seed=0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = int(self.np_random.integers(4, 10))
        return np.array([self.x], np.float32), {"hint": self.hint()}

    def hint(self):
        if self.imagined:
            return 1
        values = []
        for action in range(3):
            twin = copy.deepcopy(self)
            twin.imagined = True
            values.append(twin.step(action)[1])
        return int(np.argmax(values))

    def step(self, action):
        self.x = int(np.clip(self.x + action - 1, -20, 20))
        return np.array([self.x], np.float32), -float(abs(self.x)), self.x == 0, False, {"hint": self.hint()}


env = Line()
for seed in range(3):
    obs, info = env.reset(seed=seed)
    total, terminated = 0.0, False
    while not terminated:
        obs, reward, terminated, truncated, info = env.step(info["hint"])
        total += reward
    print(seed, total)
