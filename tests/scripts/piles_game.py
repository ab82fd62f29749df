"""The ordinary EvalCallback evaluates MaskablePPO without action masks, so an illegal move reaches the environment."""

import gymnasium as gym
import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor

VERDICT = "fault"
MENTIONS = ["mask"]


class Piles(gym.Env):
    observation_space = gym.spaces.Box(0, 3, (4,), np.float32)
    action_space = gym.spaces.Discrete(4)

    def heights(self):
        return np.array([len(p) for p in self.piles], np.float32)

    def action_masks(self):
        return self.heights() > 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.piles = [list(self.np_random.random(3)) for _ in range(4)]
        return self.heights(), {}

    def step(self, action):
        card = self.piles[action].pop()
        return self.heights(), float(card), not any(self.piles), False, {}


if __name__ == "__main__":
    model = MaskablePPO("MlpPolicy", Piles(), n_steps=64, n_epochs=1, seed=0)
    model.learn(256, callback=EvalCallback(Monitor(Piles()), eval_freq=100))
