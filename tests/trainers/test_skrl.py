from functools import partial

import gymnasium
import pytest
import torch
from envs import error_of
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.trainers.torch import SequentialTrainer
from trained import Track

import envguard

SIZES = {"rollouts": 4, "memory_size": 4, "mini_batches": 2, "timesteps": 4}


class Policy(GaussianMixin, Model):
    def __init__(self, env, rows=None):
        Model.__init__(self, observation_space=env.observation_space, action_space=env.action_space, device="cpu")
        GaussianMixin.__init__(self)
        self.net, self.log_std, self.rows = torch.nn.Linear(3, 8), torch.nn.Parameter(torch.zeros(8)), rows

    def compute(self, inputs, role):
        return self.net(inputs["observations"][: self.rows]), {"log_std": self.log_std}


class Value(DeterministicMixin, Model):
    def __init__(self, env):
        Model.__init__(self, observation_space=env.observation_space, action_space=env.action_space, device="cpu")
        DeterministicMixin.__init__(self)
        self.net = torch.nn.Linear(3, 1)

    def compute(self, inputs, role):
        return self.net(inputs["observations"]), {}


def tracks(count, cover=lambda env: env, **fault):
    make = partial(Track, continuous=True, **fault)
    return wrap_env(cover(gymnasium.vector.SyncVectorEnv([make] * count) if count > 1 else make()), verbose=False)


def train(env, rollouts, memory_size, mini_batches, timesteps, rows=None):
    """What the real trainer does, in the words of the codes."""
    policy, memory = Policy(env, rows), RandomMemory(memory_size=memory_size, num_envs=env.num_envs, device="cpu")
    before = policy.net.weight.clone()
    settings = {"rollouts": rollouts, "mini_batches": mini_batches, "learning_epochs": 1}
    agent = PPO(
        models={"policy": policy, "value": Value(env)},
        memory=memory,
        cfg=settings | {"experiment": {"write_interval": 0, "checkpoint_interval": 0}},
        observation_space=env.observation_space,
        action_space=env.action_space,
        device="cpu",
    )
    run = {"timesteps": timesteps, "headless": True, "disable_progressbar": True, "close_environment_at_exit": False}
    SequentialTrainer(env=env, agents=agent, cfg=run).train()
    losses = torch.tensor(agent.tracking_data.get("Loss / Policy loss", [0.0]))
    if policy.net.weight.isnan().any() or losses.isnan().any():
        return "training.nan"
    if torch.equal(before, policy.net.weight):
        return "training.no_updates"
    return "training.waste" if len(memory) < rollouts * env.num_envs else None


@pytest.mark.parametrize("count", [1, 2])
def test_it_trains_under_the_guard_and_a_fault_is_caught(count):
    guard = partial(envguard.wrap, ignore="action.bounds")
    assert train(tracks(count, guard), **SIZES | {"timesteps": 24}) is None
    assert error_of(train, tracks(count, guard, nan_at=3), **SIZES).code == "obs.nan"


@pytest.mark.parametrize(
    ("count", "fine", "change"),
    [
        (2, {}, {"memory_size": 5}),
        (2, {}, {"memory_size": 3}),
        (2, {"mini_batches": 8}, {"mini_batches": 9}),
        (2, {}, {"timesteps": 3}),
        (1, {"rollouts": 2, "memory_size": 2, "mini_batches": 1}, {"rollouts": 1, "memory_size": 1, "timesteps": 1}),
    ],
)
def test_check_training_agrees_on_both_sides(count, fine, change):
    assert train(tracks(count), **SIZES | fine) is None
    assert envguard.check_training("skrl.PPO", SIZES | fine, env=tracks(count)).violations == ()
    broken = SIZES | fine | change
    try:
        real = train(tracks(count), **broken)
    except ValueError as error:
        assert "nan" in str(error)
        real = "training.nan"
    assert error_of(envguard.check_training, "skrl.PPO", broken, env=tracks(count), strict=True).code == real


def test_the_policy_that_ignores_its_batch(monkeypatch):
    # This is torch's default, which skrl 2 turns off.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    env = tracks(2)
    with pytest.raises(ValueError, match=r"not broadcastable.*\[4, 8\].* vs .*\[2, 8\]"):
        train(env, **SIZES, rows=2)
    assert envguard.check_training("skrl.PPO", SIZES, env=env).violations == ()
    assert "which is num_envs" in str(error_of(envguard.check_policy, Policy(env, rows=2), env, batch_sizes=[2, 4]))
    assert error_of(envguard.check_policy, Policy(env, rows=2), env).code == "policy.rows"
    assert envguard.check_policy(Policy(env), env).violations == ()
