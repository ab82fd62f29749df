"""The policy returns num_envs rows, whatever batch it is given.

Without envguard, skrl collects a rollout, and then stops in PPO's update:
"Value is not broadcastable ... [4, 8] vs [2, 8]".
"""

import gymnasium
import numpy as np

import envguard

NUM_ENVS = 2


def policy(observations):
    return np.tanh(observations[:NUM_ENVS, :1])


envguard.check_policy(policy, gymnasium.make("Pendulum-v1"), num_envs=NUM_ENVS, batch_sizes=[2, 4])
