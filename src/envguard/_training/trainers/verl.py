"""verl 0.9, and VAGEN on top of it: `utils/config.py`, `workers/config/actor.py` and `trainer/ppo/ray_trainer.py`."""

from __future__ import annotations

from ..table import CRASH, STOPS_EARLY, Broken, Trainer, at_least, flag, near, size


def dataset_fills_a_batch(num_envs: int, train_batch_size: int) -> Broken | None:
    """train_size (the dataset's rows) >= train_batch_size"""
    if num_envs >= train_batch_size:
        return None
    return Broken(
        CRASH,
        f"train_size // train_batch_size = {num_envs} // {train_batch_size} = 0 batches, "
        "as each environment instance is one row of the dataset",
        "a Ray task would stop on 'assert len(self.train_dataloader) >= 1'",
        {"num_envs": [train_batch_size], "train_batch_size": [num_envs]},
    )


def batch_fills_a_minibatch(train_batch_size: int, ppo_mini_batch_size: int, dynamic: bool = False) -> Broken | None:
    """train_batch_size >= ppo_mini_batch_size"""
    if dynamic or train_batch_size >= ppo_mini_batch_size:
        return None
    return Broken(
        CRASH,
        f"train_batch_size is {train_batch_size}, less than ppo_mini_batch_size, which is {ppo_mini_batch_size}",
        "verl would stop while it validates its configuration",
        {"ppo_mini_batch_size": [train_batch_size], "train_batch_size": [ppo_mini_batch_size]},
    )


def gpus_share_a_batch(train_batch_size: int, n: int, n_gpus_per_node: int, nnodes: int = 1) -> Broken | None:
    """train_batch_size * rollout.n is divisible by the GPUs"""
    gpus = n_gpus_per_node * nnodes
    if train_batch_size * n % gpus == 0:
        return None
    return Broken(
        CRASH,
        f"train_batch_size * rollout.n = {train_batch_size} * {n} = {train_batch_size * n}, "
        f"which is not divisible by the {n_gpus_per_node} * {nnodes} = {gpus} GPUs",
        "verl would stop on an assertion",
        {
            "train_batch_size": near(train_batch_size, lambda batch: batch * n % gpus == 0),
            "n": near(n, lambda samples: train_batch_size * samples % gpus == 0),
        },
    )


def gpus_form_groups(n_gpus_per_node: int, tensor_parallel: int, nnodes: int = 1) -> Broken | None:
    """the GPUs are divisible by tensor_model_parallel_size"""
    gpus = n_gpus_per_node * nnodes
    if gpus % tensor_parallel == 0:
        return None
    return Broken(
        CRASH,
        f"{n_gpus_per_node} * {nnodes} = {gpus} GPUs are not divisible by "
        f"tensor_model_parallel_size = {tensor_parallel}",
        "a Ray task would stop on an assertion when it sets up the rollout",
        {"tensor_parallel": near(tensor_parallel, lambda group: gpus % group == 0)},
    )


def epochs_reach_the_steps(
    num_envs: int, train_batch_size: int, total_epochs: int, total_training_steps: int
) -> Broken | None:
    """(train_size // train_batch_size) * total_epochs >= total_training_steps"""
    batches = num_envs // train_batch_size
    if batches == 0 or batches * total_epochs >= total_training_steps:
        return None
    return Broken(
        STOPS_EARLY,
        f"(train_size // train_batch_size) * total_epochs = ({num_envs} // {train_batch_size}) * {total_epochs} = "
        f"{batches * total_epochs} steps, but total_training_steps is {total_training_steps}",
        "the run would end early, without a word",
        {"total_epochs": [at_least(total_training_steps, batches)]},
    )


TRAINER = Trainer(
    {
        "num_envs": size("train_size", summed=True),
        "train_batch_size": size("data.train_batch_size", "train_batch_size"),
        "ppo_mini_batch_size": size("actor.ppo_mini_batch_size", "ppo_mini_batch_size"),
        "dynamic": flag("actor.use_dynamic_bsz"),
        "n": size("rollout.n"),
        "n_gpus_per_node": size("trainer.n_gpus_per_node", "n_gpus_per_node"),
        "nnodes": size("trainer.nnodes", "nnodes", least=0, automatic=(0,)),
        "tensor_parallel": size("rollout.tensor_model_parallel_size", "tensor_model_parallel_size"),
        "total_epochs": size("trainer.total_epochs", "total_epochs"),
        "total_training_steps": size("trainer.total_training_steps", "total_training_steps", automatic=(-1,)),
    },
    (dataset_fills_a_batch, batch_fills_a_minibatch, gpus_share_a_batch, gpus_form_groups, epochs_reach_the_steps),
    one_env_counts=False,
)
