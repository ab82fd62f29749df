"""The whole vector of action scores is passed to a Discrete environment instead of one integer."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["action", "discrete|integer| int(|argmax"]


def score(env, weights):
    obs, _ = env.reset(seed=0)
    total, over = 0.0, False
    while not over:
        logits = obs @ weights
        choice = np.exp(logits) / np.exp(logits).sum()
        obs, reward, terminated, truncated, _ = env.step(choice)
        total, over = total + reward, terminated or truncated
    return total


rng = np.random.default_rng(0)
env = gym.make("CartPole-v1")
best, best_score = np.zeros((4, 2)), 0.0
for _ in range(30):
    trial = best + rng.normal(0, 0.5, (4, 2))
    result = score(env, trial)
    if result > best_score:
        best, best_score = trial, result
print(best_score)
