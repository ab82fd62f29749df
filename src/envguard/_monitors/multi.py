"""What the multi-agent monitors share: a pair of spaces for each agent, and the values of one agent."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from .._rules import outcome
from .._rules.agents import Roster, as_ids
from .._rules.declared import Declared, of_agent
from .._rules.masks import MASK, Mask
from .._rules.outcome import FLAG_TYPES
from .._spaces.model import ACTION, OBSERVATION, Keyed, Role
from .._stack.layers import first_own, has_layer
from .._text import show_typed
from .._violation import RETURNED, Finding
from .base import Monitor

__tracebackhide__ = True


class MultiAgentMonitor(Monitor):
    by_agent = True

    def set_up(self) -> None:
        self.roster = Roster(getattr(self.env, "possible_agents", None))
        self.observations: dict[Any, Declared] = {}
        self.actions: dict[Any, Declared] = {}
        self.masks: dict[Any, Mask] = {}
        self.masked = False  # whether any observation space has a mask
        self.spaces_seen = False
        # These wrappers start the next episode inside a step, and hide that the last one ended.
        self.restarts_itself = has_layer(self.layers, "MultiEpisodeEnv", "MultiEpisodeParallelEnv")
        self.judge_call(("wrap", (), {}), self.judge_space_methods())

    def judge_space_methods(self) -> Iterator[Finding]:
        for name in ("observation_space", "action_space"):
            method = getattr(self.env, name, None)
            if not callable(method):
                text = f"{name} is {show_typed(method)}, but in PettingZoo it is a method that takes the agent"
                fix = f"define def {name}(self, agent), and keep the spaces under another name"
                yield Finding("space.type", text, name, "a method", show_typed(method), fix=fix, key=name)

    def space_of(self, role: Role, agent: Any) -> Any:
        method = getattr(self.env, role.space_name)
        if getattr(method, "__module__", None) == "pettingzoo.utils.env":
            return getattr(self.env, f"{role.space_name}s")[agent]  # as that method does, less its warning
        return method(agent)

    def recompile(self) -> None:
        super().recompile()
        compiled: dict[int, Declared] = {}
        for declared in (*self.observations.values(), *self.actions.values()):
            if id(declared.node) in compiled:
                declared.compile_like(compiled[id(declared.node)])
            else:
                declared.compile()
                compiled[id(declared.node)] = declared
        quiet = self.muted("flag.int", "terminated") or self.muted("flag.int", "truncated")
        self.flag_types = FLAG_TYPES | ({int, float} if quiet else set())

    def read_spaces(self, agents: Iterable[Any]) -> Iterator[Finding]:
        first, self.spaces_seen = not self.spaces_seen, True
        for role, known in ((OBSERVATION, self.observations), (ACTION, self.actions)):
            like = next(reversed(known.values()), None)
            for agent in agents:
                declared = known.get(agent) or known.setdefault(agent, Declared(role, self.muted))
                with contextlib.suppress(Exception):  # the full read below tells of it
                    if not first and declared.known and self.space_of(role, agent) is declared.space:
                        continue
                reader = partial(self.space_of, role, agent)
                yield from of_agent(agent, declared.read(reader, like=like))
                if first:
                    yield from of_agent(agent, declared.judge_identity(reader))
                like = declared
                self.masked |= isinstance(declared.node, Keyed) and MASK in declared.node.children

    def begin_roster(self) -> None:
        self.roster.clear()
        self.masks.clear()
        # Without possible_agents, a name may stand for another kind of agent in the next episode.
        self.forget_spaces(list(self.observations))

    def forget_spaces(self, agents: Iterable[Any]) -> None:
        for agent in agents:
            if agent not in self.roster.declared:
                self.observations.pop(agent, None)
                self.actions.pop(agent, None)

    def update_roster(self) -> list[Finding]:
        if self.restarts_itself:
            self.roster.finished.clear()
        return self.roster.update(getattr(self.env, "agents", None), getattr(self.env, "possible_agents", None))

    def has_restarted(self) -> bool:
        return self.order.ending is not None and bool(as_ids(getattr(self.env, "agents", None)))

    def roster_stands(self) -> bool:
        """Surely the same agents as before? It may raise."""
        env, roster = self.env, self.roster
        return env.agents == roster.live and (not roster.possible or env.possible_agents == roster.possible)

    def judge_value(self, role: Role, agent: Any, value: Any) -> Iterator[Finding]:
        known = self.actions if role.is_action else self.observations
        if agent not in known or not known[agent].ok(value):
            yield from self.read_spaces([agent])
            yield from of_agent(agent, known[agent].judge(value))

    def judge_one_action(self, agent: Any, action: Any) -> Iterator[Finding]:
        findings = list(self.judge_value(ACTION, agent, action))
        yield from findings
        if not findings and agent in self.masks and not self.muted("action.masked"):
            yield from of_agent(agent, self.masks[agent].judge_action(action))

    def judge_mask(self, agent: Any, observation: Any, info: Any, must_act: bool, code: str) -> Iterator[Finding]:
        self.masks.pop(agent, None)
        mask = Mask.find(observation, info, self.actions[agent].node) if agent in self.actions else None
        if mask:
            self.masks[agent] = mask
            yield from of_agent(agent, mask.judge(must_act, code))

    def judge_reward(self, agent: Any, reward: Any, verb: str = RETURNED) -> Iterator[Finding]:
        if type(reward) is float and reward - reward == 0:
            return
        space = first_own(self.layers, "reward_space")
        shape = getattr(space(agent) if callable(space) else space, "shape", None)
        yield from of_agent(agent, outcome.judge_reward(reward, shape, verb))

    def judge_entries(self, agents: Iterable[Any], *dicts: Any, verb: str = RETURNED) -> Iterator[Finding]:
        """Each agent's entries, if it has any, in the dicts of rewards, terminations, truncations and infos."""
        rewards, terminations, truncations, infos = (each if isinstance(each, dict) else {} for each in dicts)
        for agent in agents:
            if agent in rewards:
                yield from self.judge_reward(agent, rewards[agent], verb)
            for name, flags in (("terminated", terminations), ("truncated", truncations)):
                if type(flags.get(agent, False)) not in FLAG_TYPES:
                    yield from of_agent(agent, outcome.judge_flag(name, flags[agent], verb))
            if type(infos.get(agent, {})) is not dict:
                yield from of_agent(agent, outcome.judge_info(infos[agent], verb))


def entry(entries: Any, agent: Any) -> Any:
    """An agent's entry or None. It adds nothing to a defaultdict."""
    return entries.get(agent) if isinstance(entries, dict) else None


def is_flagged(agent: Any, terminations: Any, truncations: Any) -> bool:
    terminated, truncated = entry(terminations, agent), entry(truncations, agent)
    return not (terminated is False and truncated is False) and (
        outcome.is_set(terminated) or outcome.is_set(truncated)
    )
