"""Legal: reset's result is indexed or discarded, and step's is star-unpacked or sliced."""

import gymnasium as gym

VERDICT = "clean"
MENTIONS = []

env = gym.make("CartPole-v1")
env.reset(seed=0)
lengths = []
for episode in range(4):
    result = env.reset()
    obs = result[0]
    steps = 0
    while True:
        obs, *rest = env.step(int(obs[2] + 0.3 * obs[3] > 0))
        steps += 1
        if rest[1] or rest[2]:
            break
    lengths.append(steps)
env.reset()
reward, terminated = env.step(0)[1:3]
print(lengths, reward, terminated, type(result) is tuple, len(result))
