"""A wrapper reads a global that only the main process sets, so each worker dies while it builds the environment.

Without envguard, the vector environment raises ConnectionResetError or EOFError.
"""

import argparse

import gymnasium
import scaled_reward

import envguard


def make_env():
    return scaled_reward.ScaledReward(gymnasium.make("CartPole-v1"))


if __name__ == "__main__":
    scaled_reward.args = argparse.Namespace(reward_scale=0.1)
    make_env().close()  # it works here
    envguard.check_vectorizable(make_env)
