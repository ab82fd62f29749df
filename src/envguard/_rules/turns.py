"""The turns of an AEC environment: who acts, dead steps, and the rewards that are owed."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from .._text import show, show_all
from .._violation import Finding


def judge_turn_action(agent: Any, finished: bool, action: Any) -> Iterator[Finding]:
    if finished and action is not None:
        text = f"step() was given {show(action)} for {show(agent)}, which has finished and must be given None"
        yield Finding("agents.dead_action", text, "action", "None", show(action), agent=agent)
    elif not finished and action is None:
        text = f"step() was given None for {show(agent)}, which is neither terminated nor truncated"
        yield Finding("agents.none_action", text, "action", "an action", "None", agent=agent)


def bad_selection(selected: Any, live: Collection[Any]) -> Finding:
    text = f"agent_selection is {show(selected)}, but agents has {show_all(live)}"
    return Finding("agents.selection", text, "agent_selection", show_all(live), show(selected))


def done_at_reset(agent: Any) -> Finding:
    text = f"reset() left {show(agent)} terminated or truncated"
    return Finding("agents.done_at_reset", text, "terminations", cause="the flags outlive the episode", agent=agent)


def judge_removals(mover: Any, dead_step: bool, before: list[Any], after: Collection[Any]) -> Iterator[Finding]:
    if dead_step and mover in after:
        text = f"step(None) did not remove the finished {show(mover)} from agents, so agent_iter() would never end"
        fix = "for a finished agent, call self._was_dead_step(action) and return"
        yield Finding("agents.not_removed", text, "agents", fix=fix, agent=mover)
    for agent in before:
        if agent not in after and not (dead_step and agent == mover):
            text = f"step() removed {show(agent)} from agents before it had its last turn, step(None)"
            yield Finding("agents.removed_early", text, "agents", agent=agent)


def judge_dead_step_rewards(mover: Any, rewards: dict[Any, Any]) -> Iterator[Finding]:
    for agent, reward in rewards.items():
        if np.any(reward):
            text = f"after step(None) for {show(mover)}, rewards still pays {show(reward)} to {show(agent)}"
            yield Finding("agents.dead_reward", text, "rewards", "0", show(reward), agent=agent)
            return


class Ledger:
    """What `last()` owes each agent: the sum of its rewards since it last acted."""

    __slots__ = ("collected", "owed")

    def __init__(self) -> None:
        self.owed: dict[Any, Any] = {}
        self.collected: dict[Any, Any] = {}  # what each agent was owed when it last acted

    def act(self, agent: Any) -> None:
        self.collected[agent] = self.owed.get(agent, 0)
        self.owed[agent] = 0

    def pay(self, agent: Any, reward: Any) -> None:
        if isinstance(reward, int | float | np.number) or getattr(reward, "dtype", None) is not None:
            with contextlib.suppress(TypeError, ValueError, ArithmeticError):  # another rule's finding
                self.owed[agent] = self.owed.get(agent, 0) + reward

    def forget(self, agent: Any) -> None:
        self.owed.pop(agent, None)
        self.collected.pop(agent, None)

    def judge(self, agent: Any, reported: Any) -> Iterator[Finding]:
        owed = self.owed.get(agent, 0)
        if _close(reported, owed):
            return
        cause = None
        if _close(reported, owed + self.collected.get(agent, 0)):
            cause = "_cumulative_rewards[agent] is not set to 0 when the agent acts, so old rewards are paid again"
        elif _close(reported, 0):
            cause = "step may not call self._accumulate_rewards(), or rewards is not cleared between steps"
        elif _close(owed, 0):
            cause = "the reward went into _cumulative_rewards but not into rewards, which trainers also read"
        self.owed[agent] = reported
        text = f"the reward of last() for {show(agent)} is {show(reported)}, but its rewards since it acted add up to "
        yield Finding("agents.reward_sum", text + show(owed), "reward", show(owed), show(reported), cause, agent=agent)


def _close(first: Any, second: Any) -> bool:
    """Allows for sums in float32, or in another order."""
    try:
        with np.errstate(all="ignore"):
            return bool(np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True))
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return True  # what is no number is another rule's finding
