"""The user's moving average is shorter than the array it is copied into; the environment's data are sound."""

import gymnasium as gym
import numpy as np

VERDICT = "unrelated"
MENTIONS = []

env = gym.make("MountainCar-v0")
best = []
for episode in range(6):
    obs, _ = env.reset(seed=episode)
    furthest, over = float(obs[0]), False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(2 if obs[1] >= 0 else 0)
        furthest, over = max(furthest, float(obs[0])), terminated or truncated
    best.append(furthest)
env.close()

curves = np.zeros((1, len(best)))
curves[0] = np.convolve(best, np.ones(5) / 5, mode="valid")
print(curves)
