"""The user's own schedule parser splits a three-part entry into two names, just after a correct env.step."""

import gymnasium as gym

VERDICT = "unrelated"
MENTIONS = []

SCHEDULE = {10: "epsilon=0.5", 25: "epsilon=0.2", 40: "note=lr=0.001"}

settings = {"epsilon": "1.0"}
env = gym.make("CartPole-v1")
env.action_space.seed(0)
obs, info = env.reset(seed=0)
total = 0.0
for t in range(100):
    obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
    if t in SCHEDULE:
        key, value = SCHEDULE[t].split("=")
        settings[key] = value
    total += reward
    if terminated or truncated:
        obs, info = env.reset()
print(total, settings)
