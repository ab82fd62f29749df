"""Who is in a multi-agent episode, and the dicts that are keyed by agent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, KeysView
from typing import Any

import numpy as np

from .._text import mistaken_key, show, show_all, show_typed
from .._violation import RETURNED, WAS_GIVEN, Finding

EVERYONE = "__all__"

# Keeps memory flat in an endless episode with ever new agents.
_MOST_REMEMBERED = 100_000


def as_ids(agents: Any) -> list[Any] | None:
    """A copy of a list of agents, or None if it is no collection of hashable ids."""
    is_array = isinstance(agents, np.ndarray) and agents.ndim == 1 and agents.dtype.kind in "iuUO"
    if not (is_array or isinstance(agents, list | tuple | set | frozenset | KeysView | dict)):
        return None
    try:
        set(agents)
    except TypeError:
        return None
    return list(agents)


class Roster:
    """The live agents, those that have finished in this episode, and those that may appear."""

    def __init__(self, possible: Any) -> None:
        self.possible: list[Any] = []
        self.declared: set[Any] = set()
        self.live: list[Any] = []
        self.live_set: set[Any] = set()
        self.finished: set[Any] = set()
        self._declare(possible)

    def _declare(self, possible: Any) -> None:
        self.possible = as_ids(possible) or []
        self.declared = set(self.possible)

    def clear(self) -> None:
        self.live, self.live_set, self.finished = [], set(), set()

    def move_to(self, agents: list[Any]) -> None:
        live = set(agents)
        if len(self.finished) > _MOST_REMEMBERED:
            self.finished.clear()
        self.finished |= self.live_set - live
        self.finished -= live
        self.live, self.live_set = agents, live

    def update(self, agents: Any, possible: Any) -> list[Finding]:
        """Take the environment's lists as they are now."""
        findings = list(self._judge_possible(possible, aliased=agents is possible))
        ids = as_ids(agents)
        if ids is None:
            actual = "not set" if agents is None else show_typed(agents)
            text = f"agents is {actual}, but must be a list of the live agents' ids"
            return [*findings, Finding("agents.type", text, "agents", "a list of ids", actual)]
        findings += self._judge_live(ids)
        self.move_to(ids)
        return findings

    def _judge_possible(self, possible: Any, aliased: bool) -> Iterator[Finding]:
        before, had = self.possible, self.declared
        self._declare(possible)
        if had and self.declared != had:
            expected, actual = show_all(before), show_all(self.possible)
            cause = "agents is the same list as possible_agents, so changing one changes both" if aliased else None
            fix = "copy the list in reset: self.agents = self.possible_agents[:]" if aliased else None
            text = f"possible_agents changed from [{expected}] to [{actual}]"
            yield Finding("agents.roster_changed", text, "possible_agents", expected, actual, cause, fix)

    def _judge_live(self, ids: list[Any]) -> Iterator[Finding]:
        if len(set(ids)) != len(ids):
            twice = Counter(ids).most_common(1)[0][0]
            yield Finding("agents.type", f"agents has {show(twice)} more than once", "agents", agent=twice)
        for agent in ids:
            if agent in self.live_set:
                continue
            if self.declared and agent not in self.declared:
                expected = show_all(self.possible)
                text = f"agents has {show(agent)}, which is not in possible_agents ({expected})"
                cause = _mistaken_type([agent], self.possible)
                yield Finding("agents.undeclared", text, "agents", expected, show(agent), cause, agent=agent)
            elif agent in self.finished:
                yield revived(agent, "is back in agents")

    def judge_actions(self, actions: Any, needs_all: bool = True) -> Iterator[Finding]:
        if not isinstance(actions, dict):
            yield not_by_agent("actions", actions, WAS_GIVEN)
            return
        extra = [agent for agent in actions if agent not in self.live_set]
        missing = [agent for agent in self.live if agent not in actions] if needs_all else []
        live = show_all(self.live)
        if unknown := [agent for agent in extra if agent not in self.finished]:
            yield unknown_action(
                unknown[0], self.live, _mistaken_type(unknown, self.live) or mistaken_key(unknown, missing)
            )
        if missing:
            text = f"step() was given no action for {show_all(missing)}; the live agents are {live}"
            yield Finding("agents.missing_action", text, "actions", live, show_all(actions), agent=missing[0])
        if finished := [agent for agent in extra if agent in self.finished]:
            yield finished_action(finished[0])


def unknown_action(agent: Any, known: Collection[Any], cause: str | None) -> Finding:
    text = f"step() was given an action for {show(agent)}, which is none of the agents ({show_all(known)})"
    return Finding("agents.unknown_action", text, "actions", show_all(known), show(agent), cause, agent=agent)


def finished_action(agent: Any) -> Finding:
    text = f"step() was given an action for {show(agent)}, which has already finished"
    return Finding("agents.finished_action", text, "actions", agent=agent)


def revived(agent: Any, how: str) -> Finding:
    text = f"{show(agent)} had already finished in this episode, and {how}"
    return Finding("agents.revived", text, "agents", agent=agent)


def not_by_agent(name: str, value: Any, verb: str = RETURNED) -> Finding:
    actual = show_typed(value)
    text = f"{verb} {actual} as {name}, which must be a dict with an entry for each agent"
    fault = "the caller" if verb == WAS_GIVEN else None
    fix = f"give {name} as {{agent: value for agent in agents}}"
    return Finding("agents.type", text, name, "a dict by agent", actual, fix=fix, fault=fault, key=name)


def judge_keys(
    name: str, entries: Any, needed: Collection[Any], allowed: Collection[Any] | None, verb: str = RETURNED
) -> Iterator[Finding]:
    """A dict by agent has all the `needed` keys, and only `allowed` ones; None allows any."""
    if not isinstance(entries, dict):
        yield not_by_agent(name, entries, verb)
        return
    missing = [agent for agent in needed if agent not in entries]
    extra = [] if allowed is None else [key for key in entries if key not in allowed]
    if not missing and not extra:
        return
    agents = needed or allowed or ()
    cause = _mistaken_type(extra or entries, agents) or mistaken_key(extra, missing)
    if extra:
        fix = None
        if any(isinstance(key, str) and key == EVERYONE for key in extra):
            cause = f'"{EVERYONE}" is RLlib\'s convention; in PettingZoo the episode is over when agents is empty'
            fix = f'leave "{EVERYONE}" out; RLlib\'s PettingZoo adapters add it themselves'
        text = f"{verb} {name} with the key {show_all(extra)}, but the agents are {show_all(agents)}"
        yield Finding("agents.unknown_key", text, name, show_all(agents), show_all(entries), cause, fix, key=name)
    if missing:
        text = f"{verb} {name} with no entry for {show_all(missing)}"
        yield Finding("agents.missing_key", text, name, show_all(agents), show_all(entries), cause, key=name)


def _mistaken_type(found: Collection[Any], wanted: Collection[Any]) -> str | None:
    """Agents' names are so alike that only a mix-up of strings and numbers can be told from all of them."""
    known = set(wanted)
    hint = mistaken_key((key for key in found if key not in known), wanted)
    return hint if hint and "misspelling" not in hint else None


def judge_ending(agent: Any, flagged: bool, stays: bool) -> Iterator[Finding]:
    """In a parallel environment, an agent leaves on just the step that flags it."""
    if flagged and stays:
        text = f"step() terminated or truncated {show(agent)}, but left it in agents"
        yield Finding("agents.not_removed", text, "agents", agent=agent)
    elif not flagged and not stays:
        text = f"step() removed {show(agent)} from agents, but its termination and truncation are both false"
        yield Finding("agents.not_flagged", text, "agents", agent=agent)
