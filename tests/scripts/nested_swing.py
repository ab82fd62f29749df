"""Legal: an environment holds an inner gym.make environment, and the script reads sys.argv with argparse."""

import argparse
import os
import sys

import gymnasium as gym
import numpy as np

VERDICT = "clean"
MENTIONS = []


class ThreeSpeedSwing(gym.Env):
    def __init__(self, repeat):
        self.inner, self.repeat = gym.make("Pendulum-v1"), repeat
        self.observation_space = self.inner.observation_space
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.inner.reset(seed=seed)

    def step(self, action):
        total = 0.0
        for _ in range(self.repeat):
            obs, reward, terminated, truncated, info = self.inner.step(np.array([2 * (action - 1)], np.float32))
            total += float(reward)
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info

    def close(self):
        self.inner.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=5)
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args(sys.argv[1:])
    env = ThreeSpeedSwing(args.repeat)
    obs, _ = env.reset(seed=args.seed)
    score, over = 0.0, False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(2 if obs[2] > 0 else 0)
        score, over = score + reward, terminated or truncated
    env.close()
    print(os.path.basename(sys.argv[0]), sys.argv[1:], round(score, 3))
