"""RLlib's MultiAgentEnv: any agents may skip a step, and `"__all__"` ends the episode."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._rules import outcome
from .._rules.agents import EVERYONE, as_ids, finished_action, judge_keys, not_by_agent, unknown_action
from .._rules.aliasing import reachable_by_agent
from .._spaces.model import OBSERVATION, Role
from .._stack.layers import first_own
from .._text import mistaken_key
from .._violation import RETURNED, WAS_GIVEN, Finding
from .multi import MultiAgentMonitor, entry, is_flagged

__tracebackhide__ = True


class RLlibMonitor(MultiAgentMonitor):
    def judge_space_methods(self) -> Iterator[Finding]:
        return iter(())

    def has_restarted(self) -> bool:
        return False  # here `agents` need not empty at the end

    def space_of(self, role: Role, agent: Any) -> Any:
        return first_own(self.layers, f"get_{role.space_name}")(agent)

    def known_agents(self) -> dict[Any, None] | None:
        """None where the environment declares no agents. RLlib itself reads them from `unwrapped`."""
        core = self.layers[-1]
        lists = (as_ids(getattr(core, name, None)) or [] for name in ("possible_agents", "agents"))
        return dict.fromkeys(agent for agents in lists for agent in agents) or None

    def judge_action(self, actions: Any) -> Iterator[Finding]:
        if not isinstance(actions, dict):
            yield not_by_agent("actions", actions, WAS_GIVEN)
            return
        known = self.known_agents()
        for agent, action in actions.items():
            if agent in self.roster.finished:
                yield finished_action(agent)
            elif known is not None and agent not in known and agent not in self.actions:
                yield unknown_action(agent, known, mistaken_key([agent], known))
            else:
                yield from self.judge_one_action(agent, action)

    def after_reset(self, held: list[Any]) -> None:
        self.roster.declared = set(self.known_agents() or ())
        self.begin_roster()
        self.judge(self.judge_result(held[0], outcome.RESET))

    def after_step(self, actions: Any, result: Any) -> None:
        self.exposed = ()
        self.judge(self.judge_result(result, outcome.STEP))
        if self.options.rules and outcome.has_parts(result, outcome.STEP):
            self.apply_rules(actions, *result)

    def judge_result(self, result: Any, names: tuple[str, ...]) -> Iterator[Finding]:
        if not outcome.has_parts(result, names):
            yield outcome.wrong_result(result, names)
            return
        self.exposed = reachable_by_agent(result) if self.watches_observations else ()
        observations, *middle, infos = result
        rewards, terminateds, truncateds = middle or ({}, {}, {})
        if is_flagged(EVERYONE, terminateds, truncateds):
            self.order.end(outcome.is_set(entry(terminateds, EVERYONE)), self.steps)
        known = self.known_agents()
        # An environment may take an agent off its lists on the step that ends it.
        known = known and known | dict.fromkeys(self.actions)
        yield from judge_keys("observations", observations, (), known)
        dicts: dict[str, Any] = {"rewards": rewards, "terminateds": terminateds, "truncateds": truncateds}
        for name, entries in dicts.items():
            yield from judge_keys(name, entries, (), known and known | {EVERYONE: None})
        yield from judge_keys("infos", infos, (), None)
        if middle and isinstance(terminateds, dict) and EVERYONE not in terminateds:
            text = f'{RETURNED} terminateds without "{EVERYONE}", which RLlib reads to know when the episode is over'
            fix = f'set terminateds["{EVERYONE}"] on every step'
            yield Finding("agents.missing_key", text, "terminateds", EVERYONE, fix=fix, key="terminateds")
        present = [entries for entries in (observations, *dicts.values()) if isinstance(entries, dict)]
        agents = dict.fromkeys(agent for entries in present for agent in entries)
        yield from self.judge_entries(agents, rewards, terminateds, truncateds, infos)
        self.roster.finished |= {agent for agent in agents if is_flagged(agent, terminateds, truncateds)}
        observed = list(observations) if isinstance(observations, dict) else []
        yield from self.read_spaces([agent for agent in observed if not middle or agent not in self.observations])
        for agent in observed:
            yield from self.judge_value(OBSERVATION, agent, observations[agent])
            must_act = self.order.running and agent not in self.roster.finished
            code = "mask.empty" if len(observed) == 1 else "mask.empty_parallel"
            yield from self.judge_mask(agent, observations[agent], entry(infos, agent), must_act, code)
