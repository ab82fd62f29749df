"""The loop unpacks the old four values from a step() that returns five."""

import math

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["step", "truncated|five|5 values|5-tuple|returns 5|returned 5"]

rng = np.random.default_rng(0)
env = gym.make("CartPole-v1")
weights = rng.normal(size=(4, 2))
buffer = []


def epsilon(frame):
    return 0.02 + 0.98 * math.exp(-frame / 400)


state, _ = env.reset(seed=0)
for frame in range(1, 2001):
    action = int(rng.integers(2)) if rng.random() < epsilon(frame) else int((state @ weights).argmax())
    following, reward, done, _ = env.step(action)
    buffer.append((state, action, reward, following, done))
    state = following
    if done:
        state, _ = env.reset()
print(len(buffer))
