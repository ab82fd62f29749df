"""Tensorforce 0.6.5: `core/models/tensorforce.py` and `core/memories/queue.py`."""

from __future__ import annotations

from typing import Any

from ..table import CRASH, Broken, Trainer, anything, size

_COUNT_TIMESTEPS = ("a2c", "ac", "dqn", "ddqn", "double_dqn", "dueling_dqn", "dpg", "ddpg")


def episodes_fit(episode_steps: int, max_episode_timesteps: int) -> Broken | None:
    """the longest episode <= max_episode_timesteps"""
    if episode_steps <= max_episode_timesteps:
        return None
    return Broken(
        CRASH,
        f"an episode can last {episode_steps} steps, but max_episode_timesteps is {max_episode_timesteps}",
        "TensorFlow would stop in mid-run, when a long episode ends, with 'Condition x <= y did not hold'",
        {"max_episode_timesteps": [episode_steps], "episode_steps": [max_episode_timesteps]},
    )


def memory_holds_batch(
    memory: int, batch_size: int, longest: int, unit: Any = None, agent: Any = None
) -> Broken | None:
    """memory >= (batch_size + 1) * max_episode_timesteps"""
    if unit == "timesteps" or (unit is None and str(agent).lower() in _COUNT_TIMESTEPS):
        needed, fewer = max(batch_size + 1, longest), []
        arithmetic = f"max(batch_size + 1, max_episode_timesteps) = max({batch_size + 1}, {longest})"
    else:
        needed, fewer = (batch_size + 1) * longest, [memory // longest - 1]
        arithmetic = f"(batch_size + 1) * max_episode_timesteps = ({batch_size} + 1) * {longest}"
    if memory >= needed:
        return None
    return Broken(
        CRASH,
        f"memory is {memory}, but must hold {arithmetic} = {needed} steps",
        "Tensorforce 0.6.5 would refuse to build the agent, and earlier versions stop on an assertion in mid-run",
        {"memory": [needed], "batch_size": fewer},
    )


TRAINER = Trainer(
    {
        "max_episode_timesteps": size("max_episode_timesteps"),
        "memory": size("memory.capacity", "memory", automatic=("minimum", "recent", "replay")),
        "batch_size": size("update.batch_size", "batch_size"),
        "unit": anything("update.unit"),
        "agent": anything("agent"),
    },
    (episodes_fit, memory_holds_batch),
    first_of={"longest": ("max_episode_timesteps", "episode_steps")},
)
