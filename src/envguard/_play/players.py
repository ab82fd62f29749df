"""One loop for every interface: `reset`, then `step(choose(policy))` until `over`."""

from __future__ import annotations

from typing import Any

from .._monitors.choice import kind_of, monitor_for
from .._monitors.witness import Collector
from .._options import Options
from .._rules import outcome
from .._rules.agents import EVERYONE
from .._rules.masks import MASK, Mask
from .._stack.layers import first_own
from .._text import show_exception
from .._violation import CALL, Finding
from .policies import RandomPolicy
from .stacks import frames_of, stack_lines

__tracebackhide__ = True


class Player:
    """For one agent. After each call, `shown` has what a learner would see, and `info` the rest."""

    def __init__(self, env: Any, options: Options, collect: Collector) -> None:
        self.env = env
        self.monitor: Any = monitor_for(env, options, collect)
        self.shown: dict[str, Any] = {}
        self.info: Any = {}

    def report_exception(self, error: Exception) -> None:
        """Make a finding of the environment's own exception. It is raised, unless its code is off or was told."""
        raised, frames = show_exception(error), frames_of(error)
        stack = stack_lines(frames)
        finding = Finding("env.exception", f"{CALL} raised {raised}", actual=raised, details=stack, key=str(frames[-1]))
        self.monitor.call = self.monitor.failed_call
        try:
            self.monitor.tell(finding, error)
        finally:
            self.monitor.call = None

    @property
    def over(self) -> bool:
        return self.monitor.order.ending is not None

    def reset(self, **kwargs: Any) -> None:
        if self.monitor.interface != "gym21":
            return self.take(self.monitor.reset(**kwargs), outcome.RESET)
        if (seed := kwargs.pop("seed", None)) is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        return self.take((self.monitor.reset(**kwargs), {}), outcome.RESET)

    def step(self, action: Any) -> None:
        self.take(self.monitor.step(action), outcome.OLD_STEP if self.monitor.interface == "gym21" else outcome.STEP)

    def take(self, result: Any, names: tuple[str, ...]) -> None:
        self.shown = dict(zip(names, result, strict=False)) if outcome.has_parts(result, names) else {}
        self.info = self.shown.pop("info", {})

    def choose(self, policy: RandomPolicy) -> Any:
        declared, mask = self.monitor.actions, self.monitor.mask
        if mask is None and callable(method := first_own(self.monitor.layers, "action_masks")):  # as MaskablePPO does
            mask = Mask.find(None, {MASK: method()}, declared.node)
        return policy.choose(None, declared.space, mask)

    def adapt(self, action: Any) -> Any:
        """A recorded action, made to fit a turn that it was not recorded on."""
        return action


class ParallelPlayer(Player):
    def acting(self) -> Any:
        return self.monitor.roster.live

    def choose(self, policy: RandomPolicy) -> Any:
        monitor = self.monitor
        return {
            agent: policy.choose(agent, monitor.actions[agent].space, monitor.masks.get(agent))
            for agent in self.acting()
        }

    def adapt(self, action: Any) -> Any:
        if not isinstance(action, dict):
            return action
        return {agent: each for agent, each in action.items() if agent not in self.monitor.roster.finished}


class RLlibPlayer(ParallelPlayer):
    def acting(self) -> Any:
        observed = self.shown.get("observation", ())
        return [agent for agent in observed if agent not in self.monitor.roster.finished and agent != EVERYONE]


class AECPlayer(Player):
    observes = True

    def reset(self, **kwargs: Any) -> None:
        self.monitor.reset(**kwargs)
        self.look()

    def step(self, action: Any) -> None:
        self.monitor.step(action)
        self.look()

    def look(self) -> None:
        self.shown, self.info = {}, {}
        if self.observes and not self.over:
            self.take(self.monitor.last(), outcome.STEP)
            self.shown["agent"] = self.env.agent_selection

    def choose(self, policy: RandomPolicy) -> Any:
        agent, monitor = self.env.agent_selection, self.monitor
        if monitor.has_finished(agent):
            return None
        return policy.choose(agent, monitor.actions[agent].space, monitor.masks.get(agent))

    def adapt(self, action: Any) -> Any:
        return None if self.monitor.has_finished(self.env.agent_selection) else action


def player_for(env: Any, options: Options, collect: Collector) -> Player:
    kind = "rllib" if kind_of(getattr(env, "unwrapped", env)) == "rllib" else kind_of(env)
    players: dict[str | None, type[Player]] = {"aec": AECPlayer, "parallel": ParallelPlayer, "rllib": RLlibPlayer}
    return players.get(kind, Player)(env, options, collect)
