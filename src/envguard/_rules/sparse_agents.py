"""The dicts by agent where any agents may skip a step, as in RLlib."""

from __future__ import annotations

from collections.abc import Iterator

from .._adapters.base import STEP_FIELDS
from .._adapters.call import ABSENT, Call
from .._episodes.agents import EVERYONE, SparseEpisode, is_dict
from .._finding import RETURNED, WAS_GIVEN, Finding
from .._specs.site import INFO, OBSERVATION
from .._text import mistaken_key
from .agent_keys import check_keys, finished_action, not_by_agent, unknown_action
from .base import Rule


class SparseAgents(Rule):
    shares = (
        "agents.type",
        "agents.unknown_key",
        "agents.missing_key",
        "agents.unknown_action",
        "agents.finished_action",
    )

    def applies(self) -> bool:
        return isinstance(self.episode, SparseEpisode)

    def before_step(self, call: Call) -> Iterator[Finding]:
        episode = self.episode
        if not is_dict(call.action):
            yield not_by_agent("actions", call.action, WAS_GIVEN)
            return
        for agent in call.action:
            if agent in episode.finished:
                yield finished_action(agent)
            elif not episode.is_known(agent):
                yield unknown_action(agent, episode.known(), mistaken_key([agent], episode.known()))

    def after_step(self, call: Call) -> Iterator[Finding]:
        episode = self.episode
        for field in STEP_FIELDS:
            if (entries := getattr(call, field.name)) is ABSENT:
                continue
            keys = [key for key in entries if key != EVERYONE or field == OBSERVATION] if is_dict(entries) else []
            strangers = [] if field == INFO else [key for key in keys if not episode.is_known(key)]
            if strangers or not is_dict(entries):
                known = dict.fromkeys([*episode.known(), *episode.seen, *[EVERYONE][field == OBSERVATION :]])
                yield from check_keys(self.adapter.name_of(field), entries, (), known, RETURNED)
        if is_dict(call.terminated) and EVERYONE not in call.terminated:
            text = f'{RETURNED} terminateds without "{EVERYONE}", which RLlib reads to know when the episode is over'
            fix = f'set terminateds["{EVERYONE}"] on every step'
            yield Finding("agents.missing_key", text, "terminateds", EVERYONE, fix=fix, key="terminateds")

    after_reset = after_step
