"""On a real cluster of two nodes, of which only one has the data file."""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import ray
from envs import error_of
from gymnasium.spaces import Discrete
from hostile import assert_survives
from ray.cluster_utils import Cluster
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env
from strategies import HOSTILE
from test_vectorize import FAILURES, assert_closes_after_ctrl_c, assert_closes_after_failure
from trained import Teams, Track

import envguard


@pytest.fixture(scope="module")
def second_node(loopback_only):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        patch.setenv("PRICES", __file__)
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 2, "include_dashboard": False})
        patch.setenv("PRICES", "absent.csv")
        node = cluster.add_node(num_cpus=2)
        ray.init(address=cluster.address, logging_level=logging.ERROR)
        yield node.node_id
        ray.shutdown()
        cluster.shutdown()


def test_a_fault_that_only_one_node_has(second_node):
    report = envguard.check_vectorizable(Track, backend="ray", num_envs=1)
    assert (report.violations, "on 2 nodes" in str(report)) == ((), True)
    error = error_of(envguard.check_vectorizable, lambda: os.stat(os.environ["PRICES"]) and Track(), backend="ray")
    assert len(error.report.violations) == 1
    assert "absent.csv" in str(error)
    assert second_node[:8] in str(error)


def test_an_actor_that_dies(second_node):
    assert "exit code 9" in str(error_of(envguard.check_vectorizable, lambda: os._exit(9), backend="ray"))


@pytest.mark.parametrize("failure", FAILURES, ids=str)
def test_every_environment_is_closed_after_a_failure(second_node, tmp_path, failure):
    assert_closes_after_failure(tmp_path, "ray", *failure, short_timeout=5)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_environment_is_closed_after_ctrl_c(loopback_only, tmp_path, send):
    assert_closes_after_ctrl_c(tmp_path, "ray", send)


def test_an_error_in_an_actor_reaches_the_caller(second_node):
    @ray.remote
    class Actor:
        def play(self):
            env = envguard.wrap(Track(nan_at=1))
            env.reset()
            env.step(0)

    error = error_of(ray.get, Actor.remote().play.remote())
    assert (error.code, error.violation.path, error.violation.step) == ("obs.nan", "observation[0]", 1)


class Relay(MultiAgentEnv):
    """The two agents take turns."""

    def __init__(self, config):
        super().__init__()
        self.track = Track(config)
        self.agents = self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys(self.agents, self.track.observation_space)
        self.action_spaces = dict.fromkeys(self.agents, Discrete(3))

    def reset(self, *, seed=None, options=None):
        return {"a": self.track.reset(seed=seed)[0]}, {}

    def step(self, actions):
        ((agent, action),) = actions.items()
        observation, reward, _, over, _ = self.track.step(action)
        return {"b" if agent == "a" else "a": observation}, {agent: reward}, {"__all__": over}, {}, {}


CREATORS = {
    "single": lambda config: envguard.wrap(Track(config)),
    "multi": lambda config: envguard.wrap(Relay(config)),
    "pettingzoo": lambda config: ParallelPettingZooEnv(envguard.wrap(Teams(config.get("nan_at")))),
}


def train(name, runners, **env_config):
    creator = CREATORS[name]
    register_env(name, lambda config: creator(config))
    config = PPOConfig().environment(name, env_config=env_config, disable_env_checking=True)
    config.env_runners(num_env_runners=runners).fault_tolerance(restart_failed_env_runners=False)
    config.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
    if name != "single":
        config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *args, **kwargs: "shared")
    algorithm = config.build_algo()
    try:
        return algorithm.train()["num_env_steps_sampled_lifetime"]
    finally:
        algorithm.stop()


@pytest.mark.parametrize(("name", "runners"), [("single", 1), ("multi", 1), ("pettingzoo", 0)])
def test_rllib_trains_under_the_guard_and_a_fault_is_caught(second_node, name, runners, capfd):
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    assert train(name, runners) >= 64
    with pytest.raises(Exception) as caught:  # noqa: B017 (RLlib raises an error of its own from ours)
        train(name, runners, nan_at=4)
    assert "[obs.nan]" in "".join([*capfd.readouterr(), str(caught.value), str(caught.value.__cause__)])


def test_rllibs_own_contract():
    env = envguard.wrap(Relay({}))
    assert isinstance(env, MultiAgentEnv)
    env.reset()
    assert error_of(env.step, {"c": 0}).code == "agents.unknown_action"
    env.unwrapped.step = lambda actions: ({"b": np.zeros(3, np.float32)}, {}, {}, {}, {})
    assert "__all__" in str(error_of(env.step, {"a": 0}))
    for make in HOSTILE:
        for place in range(5):
            parts = [{}, {}, {"__all__": False}, {}, {}]
            for parts[place] in (make(), {"a": make()}):
                env.unwrapped.step = lambda actions, parts=parts: tuple(parts)
                env.reset()
                assert_survives(env.step, {"a": 0})
