"""PettingZoo's AECEnv."""

from __future__ import annotations

from collections.abc import Iterator
from math import isfinite
from typing import Any

from .._rules import outcome, turns
from .._rules.agents import judge_keys, revived
from .._rules.aliasing import reachable
from .._rules.episode import UNLIMITED, tightest
from .._rules.masks import MASK
from .._rules.outcome import REWARD_TYPES
from .._spaces.model import OBSERVATION
from .._violation import CALL, Finding
from .multi import MultiAgentMonitor, entry, is_flagged

__tracebackhide__ = True

_NAMES = ("rewards", "terminations", "truncations", "infos")
_LEFT = f"{CALL} left"
_DICTS = frozenset({dict})


class AECMonitor(MultiAgentMonitor):
    interface = "aec"

    def set_up(self) -> None:
        super().set_up()
        self.ledger = turns.Ledger()
        self.turns: dict[Any, int] = {}  # live turns so far
        self.turn_limit = UNLIMITED
        self.flagged: set[Any] = set()  # finished, and still to make their dead step
        self.no_flags: dict[Any, bool] = {}
        self.mover: Any = None
        self.dead_step = False
        self.last_seen: Any = None  # what the mover observed on this turn, for the user's rules
        # A last() of its own need not read _cumulative_rewards.
        self.stock_last = getattr(self.env.last, "__module__", "").startswith(("pettingzoo.", "envguard."))

    def refresh(self) -> None:
        self.clear_until = UNLIMITED if self.order.running and not self.order.closed else -1
        self.turn_limit = tightest(self.limits, self.muted)

    def numbers(self, agent: Any, env_index: int | None) -> tuple[Any, Any]:
        return self.episode or None, self.turns.get(self.mover, 0) + (self.refusing and not self.dead_step)

    def read(self, name: str) -> Any:
        return getattr(self.env, name, None)

    def has_finished(self, agent: Any) -> bool:
        return is_flagged(agent, self.read("terminations"), self.read("truncations"))

    # Before a step.

    def action_ok(self, action: Any) -> bool:
        env = self.env
        mover = self.mover = env.agent_selection
        self.dead_step = False
        return (
            not self.flagged
            and not self.masks
            and action is not None
            and self.turns.get(mover, 0) < self.turn_limit
            and self.actions[mover].ok(action)
            and env.terminations.get(mover) is False
            and MASK not in env.infos[mover]
            and env.agents == self.roster.live
        )

    def judge_step_call(self, action: Any) -> Iterator[Finding]:
        if not self.order.running:
            yield from self.catch_up()
        if self.order.running:
            self.follow_outside_changes()
        yield from self.order.judge_step()
        if not self.order.running:
            return
        mover = self.mover = self.read("agent_selection")
        self.dead_step = self.has_finished(mover)
        yield from turns.judge_turn_action(mover, self.dead_step, action)
        if not self.dead_step and action is not None:
            yield from self.judge_length(self.turns.get(mover, 0))
            if mover not in self.masks:
                yield from self.judge_mask(mover, None, entry(self.read("infos"), mover), True, "mask.empty")
            yield from self.judge_one_action(mover, action)

    def follow_outside_changes(self) -> None:
        """Wrappers above the guard, such as TerminateIllegalWrapper, end a game behind its back."""
        live = self.roster.live
        self.update_roster()
        if self.roster.live != live:
            self.flagged &= self.roster.live_set
            self.ledger.owed = dict(self.read("_cumulative_rewards") or {})
            self.no_flags = dict.fromkeys(self.roster.live, False)
        if not self.roster.live:
            self.order.ending = "the last agent left"

    # After a reset or a step.

    def join_episode(self) -> Iterator[Finding]:
        self.begin_roster()
        self.ledger, self.turns, self.flagged, self.mover = turns.Ledger(), {}, set(), None
        changes = self.update_roster()
        self.no_flags = dict.fromkeys(self.roster.live, False)
        if self.call is None:  # in mid-episode
            self.ledger.owed = dict(self.read("_cumulative_rewards") or {})
        yield from changes
        yield from self.read_spaces(self.roster.live)

    def after_reset(self, held: list[Any]) -> None:
        self.judge(self.judge_reset())

    def judge_reset(self) -> Iterator[Finding]:
        yield from self.join_episode()
        yield from self.judge_state()
        for agent in self.roster.live:
            if self.has_finished(agent):
                yield turns.done_at_reset(agent)
            # A reward at the start, such as a blind in poker, counts where the environment counts it.
            if outcome.is_set(entry(self.read("_cumulative_rewards"), agent)):
                self.ledger.pay(agent, entry(self.read("rewards"), agent))
        yield from self.judge_selection()

    def after_step(self, action: Any, result: Any) -> None:
        mover, env = self.mover, self.env
        self.exposed = ()
        if self.masks:
            self.masks.clear()
        try:
            if not self.dead_step:
                self.turns[mover] = self.turns.get(mover, 0) + 1
                self.ledger.act(mover)
            fine = not self.dead_step and self.step_ok()
        except Exception:
            fine = False
        if not fine:
            self.judge(self.judge_step())
        else:
            self.pay(env.rewards)
        if self.options.rules and not self.dead_step:
            values = [entry(self.read(name), mover) for name in _NAMES]
            seen, self.last_seen = self.last_seen, None
            self.apply_rules(action, seen, *values, agent=mover)

    def step_ok(self) -> bool:
        env, live = self.env, self.roster.live_set
        rewards, infos, selected = env.rewards, env.infos, env.agent_selection
        terminations, truncations = env.terminations, env.truncations
        if not (
            not self.flagged
            and self.roster_stands()
            and selected in live
            and terminations == self.no_flags == truncations
            and type(terminations[selected]) in self.flag_types
            and type(truncations[selected]) in self.flag_types
            and rewards.keys() == live
            and infos.keys() >= live
            and _DICTS.issuperset(map(type, infos.values()))
            and REWARD_TYPES.issuperset(map(type, rewards.values()))
            and all(map(isfinite, rewards.values()))
        ):
            return False
        owed = self.ledger.owed.get(selected, 0) + rewards[selected]
        return not self.stock_last or bool(env._cumulative_rewards[selected] == owed)

    def pay(self, rewards: Any) -> None:
        owed = self.ledger.owed
        for agent, reward in rewards.items():
            if reward:
                owed[agent] = owed.get(agent, 0) + reward

    def judge_step(self) -> Iterator[Finding]:
        roster, mover = self.roster, self.mover
        before, was_live, was_flagged = roster.live, roster.live_set, self.flagged
        if self.restarts_itself and self.dead_step and len(before) == 1 and self.read("agents"):
            counted = self.turns
            yield from self.join_episode()
            self.turns = counted
            return
        changes = self.update_roster()
        gone = was_live - roster.live_set
        rewards, terminations, truncations, infos = map(self.read, _NAMES)
        self.flagged = {agent for agent in roster.live if is_flagged(agent, terminations, truncations)}
        self.no_flags = dict.fromkeys(roster.live, False)
        if not roster.live:
            self.order.ending = "the last agent left"
        for agent in roster.live if isinstance(rewards, dict) else ():
            self.ledger.pay(agent, rewards.get(agent, 0))
        yield from changes
        yield from turns.judge_removals(mover, self.dead_step, before, roster.live_set)
        yield from self.read_spaces([agent for agent in roster.live if agent not in was_live])
        yield from self.judge_state(gone)
        for agent in (was_flagged & roster.live_set) - self.flagged:
            yield revived(agent, "its flags were cleared before its step(None)")
        if self.dead_step and isinstance(rewards, dict):
            yield from turns.judge_dead_step_rewards(mover, rewards)
        if roster.live:
            yield from self.judge_selection()
        for agent in gone - roster.declared:
            self.ledger.forget(agent)
            self.turns.pop(agent, None)
        self.forget_spaces(gone)

    def judge_state(self, gone: Any = ()) -> Iterator[Finding]:
        dicts, live = [self.read(name) for name in _NAMES], self.roster.live
        for name, entries in zip(_NAMES, dicts, strict=True):
            allowed = self.roster.live_set
            if name == "infos" and isinstance(entries, dict):
                allowed = entries.keys() - gone  # any extra key, but for that of an agent that has just left
            yield from judge_keys(name, entries, live, allowed, _LEFT)
        yield from self.judge_entries(live, *dicts, verb=_LEFT)

    def judge_selection(self) -> Iterator[Finding]:
        selected = self.read("agent_selection")
        if selected not in self.roster.live:
            yield turns.bad_selection(selected, self.roster.live)
        elif self.stock_last:
            totals = self.read("_cumulative_rewards")
            yield from judge_keys("_cumulative_rewards", totals, [selected], None, _LEFT)
            if entry(totals, selected) is not None:
                yield from self.judge_reward(selected, totals[selected], _LEFT)
                yield from self.ledger.judge(selected, totals[selected])

    # Observations.

    def observe(self, agent: Any) -> Any:
        try:
            held = [self.env.observe(agent)]
        except Exception as error:
            self.explain_call(("observe", (agent,), {}), error)
            raise
        try:
            fine = self.saw(agent, held) and MASK not in self.env.infos[agent]
        except Exception:
            fine = False
        if not fine:
            self.judge_call(("observe", (agent,), {}), self.judge_observed(agent, held[0]))
        return held[0]

    def last(self, observe: bool = True) -> Any:
        try:
            result = self.env.last(observe)
        except Exception as error:
            self.explain_call(("last", (), {}), error)
            raise
        try:
            agent = self.env.agent_selection
            fine = (
                type(result) is tuple
                and len(result) == 5
                and (not observe or self.saw(agent, result))
                and self.stock_last
                and MASK not in result[4]
            )
        except Exception:
            fine = False
        if not fine:
            self.judge_call(("last", (), {}), self.judge_last(result, observe))
        return result

    def explain_call(self, call: Any, error: Exception) -> None:
        self.call = call
        try:
            self.explain(error)
        finally:
            self.call = None

    def saw(self, agent: Any, held: Any) -> bool:
        """Keep track of an observation, `held[0]`, and answer whether it is surely fine."""
        if self.watches_observations and (parts := reachable(held, 0)):
            others = [part for part in self.exposed if part[0][0] != agent]
            self.exposed = (*others, *(((agent, *keys), value) for keys, value in parts))
        recording = self.recording
        if not recording.observed and agent == self.env.agent_selection:
            recording.observed = True
            if not recording.actions:
                recording.saw(held[0])
        if self.options.rules and agent == self.env.agent_selection:
            self.last_seen = held[0]
        return self.observations[agent].ok(held[0]) and not (self.masked or self.order.closed)

    def judge_observed(self, agent: Any, observation: Any) -> Iterator[Finding]:
        yield from self.order.judge_use()
        if not self.order.started:
            yield from self.catch_up()
        if agent not in self.roster.live_set:
            return
        finished = self.has_finished(agent)
        # PettingZoo's own games have no observation for an agent that has finished.
        if not (finished and observation is None):
            yield from self.judge_value(OBSERVATION, agent, observation)
        must_act = not finished and agent == self.read("agent_selection")
        yield from self.judge_mask(agent, observation, entry(self.read("infos"), agent), must_act, "mask.empty")

    def judge_last(self, result: Any, observed: bool) -> Iterator[Finding]:
        if not outcome.has_parts(result, outcome.STEP):
            yield outcome.wrong_result(result, outcome.STEP)
            return
        agent = self.read("agent_selection")
        if observed:
            yield from self.judge_observed(agent, result[0])
        if not self.stock_last and agent in self.roster.live_set:
            yield from self.judge_entries([agent], *({agent: value} for value in result[1:]))
            yield from self.ledger.judge(agent, result[1])
