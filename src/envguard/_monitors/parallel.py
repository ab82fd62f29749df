"""PettingZoo's ParallelEnv."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._rules import outcome
from .._rules.agents import EVERYONE, judge_ending, judge_keys
from .._rules.aliasing import reachable_by_agent
from .._rules.masks import MASK
from .._rules.outcome import rewards_ok
from .._spaces.fast import INTEGERS
from .._spaces.model import OBSERVATION
from .._stack.layers import has_layer
from .._violation import Finding
from .multi import MultiAgentMonitor, entry, is_flagged

__tracebackhide__ = True

_NAMES = ("observations", "rewards", "terminations", "truncations", "infos")


class ParallelMonitor(MultiAgentMonitor):
    interface = "parallel"

    def set_up(self) -> None:
        super().set_up()
        self.takes_turns = has_layer(self.layers, "turn_based_aec_to_parallel_wrapper")
        self.last_flags: tuple[Any, ...] = ()
        # RLlib writes "__all__" into the flags that it gets, and the environment may return those dicts again.
        self.marked_by_caller: list[Any] = []

    def step(self, action: Any, wait: Any = None) -> Any:
        for flags in self.last_flags:
            if type(flags) is dict and EVERYONE in flags:
                self.marked_by_caller = list(self.last_flags)
        # SuperSuit and RLlib make this call after the end, and it means nothing.
        if self.order.ending and isinstance(action, dict) and not action:
            return self.make_call(self.env.step, action)
        return super().step(action)

    def action_ok(self, actions: Any) -> bool:
        if type(actions) is not dict or self.masks or actions.keys() != self.roster.live_set:
            return False
        spaces = self.actions
        for agent, action in actions.items():
            space = spaces[agent]
            if not ((type(action) in INTEGERS and action in space.choices) or space.ok(action)):
                return False
        return True

    def join_episode(self) -> Iterator[Finding]:
        self.begin_roster()
        yield from self.update_roster()
        yield from self.read_spaces(self.roster.live)

    def judge_action(self, actions: Any) -> Iterator[Finding]:
        if not self.order.started:
            return
        yield from self.roster.judge_actions(actions, needs_all=not self.takes_turns)
        for agent, action in actions.items() if isinstance(actions, dict) else ():
            if agent in self.roster.live_set and not (self.takes_turns and action is None):
                yield from self.judge_one_action(agent, action)

    def after_reset(self, held: list[Any]) -> None:
        self.judge(self.judge_reset(held[0]))

    def judge_reset(self, result: Any) -> Iterator[Finding]:
        yield from self.join_episode()
        if not outcome.has_parts(result, outcome.RESET):
            yield outcome.wrong_result(result, outcome.RESET)
            return
        self.exposed = reachable_by_agent(result) if self.watches_observations else ()
        observations, infos = result
        self.recording.saw(observations)
        live = self.roster.live
        yield from judge_keys("observations", observations, live, self.roster.live_set)
        yield from judge_keys("infos", infos, live, None)
        yield from self.judge_entries(live, None, None, None, infos)
        yield from self.judge_observations(live, observations, infos)

    def after_step(self, actions: Any, result: Any) -> None:
        self.exposed = ()
        if not outcome.has_parts(result, outcome.STEP):
            self.update_roster()
            return self.judge([outcome.wrong_result(result, outcome.STEP)])
        try:
            if self.watches_observations:
                self.exposed = reachable_by_agent(result)
            fine = self.step_ok(*result)
        except Exception:
            fine = False
        self.last_flags = result[2], result[3]
        if not fine:
            self.judge(self.judge_step(*result))
        if self.options.rules:
            self.apply_rules(actions, *result)
        return None

    def step_ok(self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any) -> bool:
        """Whole dicts at a time where that can be done, as a loop in C is several times quicker."""
        roster = self.roster
        if self.masked or self.masks or not self.roster_stands():
            return False
        for entries in (observations, rewards, terminations, truncations):
            if not isinstance(entries, dict) or ([*entries] != roster.live and entries.keys() != roster.live_set):
                return False
        flags = [*terminations.values(), *truncations.values()]
        if not (
            isinstance(infos, dict)
            and ([*infos] == roster.live or infos.keys() >= roster.live_set)
            and self.flag_types.issuperset(map(type, flags))
            and not any(flags)
            and rewards_ok(rewards)
        ):
            return False
        spaces = self.observations
        for agent, observation in observations.items():
            info = infos[agent]
            if not spaces[agent].ok(observation) or type(info) is not dict or MASK in info:
                return False
        return True

    def judge_step(self, *result: Any) -> Iterator[Finding]:
        observations, rewards, terminations, truncations, infos = result
        roster = self.roster
        before, was_live = roster.live, roster.live_set
        changes = self.update_roster()
        joined = [agent for agent in roster.live if agent not in was_live]
        everyone = dict.fromkeys([*before, *joined])
        if not roster.live:
            self.order.ending = f"the last agent left at step {self.steps}"
        yield from changes
        yield from self.read_spaces(joined)
        for name, entries in zip(_NAMES, result, strict=True):
            if not (self.restarts_itself and isinstance(entries, dict)):
                by_caller = any(entries is marked for marked in self.marked_by_caller)
                allowed = None if name == "infos" else everyone | {EVERYONE: None} if by_caller else everyone
                yield from judge_keys(name, entries, everyone, allowed)
        yield from self.judge_entries(everyone, rewards, terminations, truncations, infos)
        if not self.restarts_itself and isinstance(terminations, dict) and isinstance(truncations, dict):
            for agent in everyone:
                flagged, stays = is_flagged(agent, terminations, truncations), agent in roster.live_set
                if flagged == stays:
                    yield from judge_ending(agent, flagged, stays)
        yield from self.judge_observations(everyone, observations, infos)
        self.forget_spaces(was_live - roster.live_set)

    def judge_observations(self, agents: Any, observations: Any, infos: Any) -> Iterator[Finding]:
        self.masks.clear()
        for agent in agents:
            observation, info = entry(observations, agent), entry(infos, agent)
            if isinstance(observations, dict) and agent in observations:
                yield from self.judge_value(OBSERVATION, agent, observation)
            if self.masked or (isinstance(info, dict) and MASK in info):
                must_act = agent in self.roster.live_set and not self.takes_turns
                yield from self.judge_mask(agent, observation, info, must_act, "mask.empty_parallel")
