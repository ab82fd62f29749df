"""skrl 2.1: `agents/torch/ppo/ppo.py` and `memories/torch`."""

from __future__ import annotations

from ..table import NAN, NO_UPDATES, WASTE, Broken, Trainer, at_least, size


def memory_is_one_rollout(memory_size: int, rollouts: int) -> Broken | None:
    """memory_size = rollouts"""
    if memory_size == rollouts:
        return None
    fact = f"memory_size is {memory_size}, but rollouts is {rollouts}"
    nearest = {"memory_size": [rollouts], "rollouts": [memory_size]}
    if memory_size > rollouts:
        unwritten = f"{fact}, so {memory_size - rollouts} rows are still NaN at the first update"
        return Broken(NAN, unwritten, "the weights would become NaN, without a word", nearest)
    lost = f"{fact}, so {rollouts - memory_size} of every {rollouts} steps are overwritten"
    return Broken(WASTE, lost, "the agent would never learn from those steps", nearest)


def rollout_has_a_spread(num_envs: int, rollouts: int) -> Broken | None:
    """num_envs * rollouts > 1"""
    if num_envs * rollouts > 1:
        return None
    return Broken(
        NAN,
        "num_envs * rollouts = 1 * 1 = 1 sample, and one advantage has no standard deviation to divide by",
        "the weights would become NaN, without a word",
        {"rollouts": [2], "num_envs": [2]},
    )


def minibatches_are_filled(num_envs: int, rollouts: int, mini_batches: int) -> Broken | None:
    """mini_batches <= num_envs * rollouts"""
    samples = num_envs * rollouts
    if mini_batches <= samples:
        return None
    return Broken(
        NAN,
        f"num_envs * rollouts = {num_envs} * {rollouts} = {samples} samples cannot fill mini_batches = {mini_batches}",
        "some minibatches would be empty, and their losses NaN",
        {"mini_batches": [samples], "rollouts": [at_least(mini_batches, num_envs)]},
    )


def run_reaches_an_update(timesteps: int, rollouts: int) -> Broken | None:
    """timesteps >= rollouts"""
    if timesteps >= rollouts:
        return None
    return Broken(
        NO_UPDATES,
        f"timesteps // rollouts = {timesteps} // {rollouts} = 0 updates",
        "the run would end without ever training",
        {"timesteps": [rollouts], "rollouts": [timesteps]},
    )


PPO = Trainer(
    {
        "num_envs": size("num_envs"),
        "rollouts": size("rollouts"),
        "memory_size": size("memory_size", automatic=(-1,)),
        "mini_batches": size("mini_batches"),
        "timesteps": size("trainer.timesteps", "timesteps"),
    },
    (memory_is_one_rollout, rollout_has_a_spread, minibatches_are_filled, run_reaches_an_update),
)
