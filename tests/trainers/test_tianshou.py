import gym
import numpy as np
import pytest
import torch
from envs import Table, error_of
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv, SubprocVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net
from trained import Track

import envguard


def train(**fault):
    envs = DummyVectorEnv([lambda: envguard.wrap(Track(**fault))] * 2)
    net = Net(state_shape=(3,), action_shape=3, hidden_sizes=[8])
    algorithm = DQN(
        policy=DiscreteQLearningPolicy(model=net, action_space=Track().action_space), optim=AdamOptimizerFactory()
    )
    collector = Collector(algorithm, envs, VectorReplayBuffer(200, 2))
    sizes = {"max_epochs": 1, "epoch_num_steps": 60, "collection_step_num_env_steps": 10, "batch_size": 8}
    algorithm.run_training(OffPolicyTrainerParams(training_collector=collector, show_progress=False, **sizes))
    return collector.collect_step, all(torch.isfinite(each).all() for each in net.parameters())


def test_it_trains_under_the_guard_and_a_fault_is_caught():
    assert train() == (60, True)
    assert error_of(train, nan_at=4).code == "obs.nan"


def test_its_pettingzoo_adapter_takes_the_guard_inside():
    with pytest.raises(TypeError, match=r"PettingZooEnv\(envguard.wrap\(env\)\)"):
        envguard.wrap(PettingZooEnv(Table()))
    assert len(PettingZooEnv(envguard.wrap(Table())).step(1)) == 5


SETTINGS = None  # the training script means to set this


class CostWrapper(gym.ObservationWrapper):
    def __init__(self, env, settings=None):
        super().__init__(env)
        self.limit = (settings or SETTINGS)["cost_limit"]

    def observation(self, observation):
        return np.append(observation, np.float32(self.limit))


def cartpole(settings=None):
    return CostWrapper(gym.make("CartPole-v1", disable_env_checker=True), settings)


def test_the_worker_that_died_building_an_old_gym_wrapper():
    with pytest.raises((ConnectionResetError, EOFError, BrokenPipeError)):
        SubprocVectorEnv([cartpole] * 2).reset()
    assert '["cost_limit"]' in str(error_of(envguard.check_vectorizable, cartpole, backend="fork"))
    violation = error_of(envguard.check_vectorizable, lambda: cartpole({"cost_limit": 1}), backend="fork").violation
    assert (violation.code, violation.suspect.split()[0]) == ("obs.shape", "CostWrapper")
