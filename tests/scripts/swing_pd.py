"""A bare number is passed as the action where the Box action space wants an array of shape (1,)."""

import math

import gymnasium as gym

VERDICT = "fault"
MENTIONS = ["action", "shape|array|(1,)|list"]


def control(obs, kp, kd):
    angle = math.atan2(obs[1], obs[0])
    return max(-2.0, min(2.0, -kp * angle - kd * float(obs[2])))


env = gym.make("Pendulum-v1")
results = {}
for kp in (2.0, 5.0, 10.0):
    obs, _ = env.reset(seed=0)
    results[kp] = 0.0
    for _ in range(200):
        obs, reward, terminated, truncated, _ = env.step(control(obs, kp, 1.0))
        results[kp] += reward
print(max(results, key=results.get))
