"""An empty checkpoint file gives EOFError from pickle, next to healthy worker processes."""

import pickle
import tempfile

import gymnasium as gym

VERDICT = "unrelated"
MENTIONS = []


def build():
    return gym.make("CartPole-v1")


if __name__ == "__main__":
    envs = gym.vector.AsyncVectorEnv([build, build])
    try:
        envs.action_space.seed(0)
        obs, _ = envs.reset(seed=0)
        for _ in range(20):
            obs, rewards, terminated, truncated, _ = envs.step(envs.action_space.sample())
        with tempfile.TemporaryFile() as checkpoint:
            weights = pickle.load(checkpoint)
        print(obs @ weights)
    finally:
        envs.close()
