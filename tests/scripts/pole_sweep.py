"""A learning rate of 1e9 (meant 1e-9) drives the policy's weights to NaN; the environment is sound."""

import gymnasium as gym
import torch
from stable_baselines3 import PPO

VERDICT = "unrelated"
MENTIONS = []

RATES = [1e9, 1e-5, 1e-3]


def trial(rate):
    env = gym.make("CartPole-v1")
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=rate,
        n_steps=64,
        batch_size=32,
        policy_kwargs={"activation_fn": torch.nn.ReLU},
        seed=0,
    )
    model.learn(256)
    env.close()
    return model.num_timesteps


if __name__ == "__main__":
    for rate in RATES:
        print(rate, trial(rate))
