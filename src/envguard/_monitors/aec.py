"""PettingZoo's AECEnv."""

from __future__ import annotations

from collections.abc import Iterator
from operator import countOf
from sys import getrefcount
from typing import Any

from numpy import ndarray

from .._errors import GuardError
from .._rules import outcome, turns
from .._rules.agents import judge_keys, revived
from .._rules.aliasing import ALONE, reachable
from .._rules.masks import MASK
from .._rules.outcome import rewards_ok
from .._spaces.fast import INTEGERS
from .._spaces.model import OBSERVATION
from .._violation import CALL, Finding
from .base import Monitor
from .multi import MultiAgentMonitor, entry, is_flagged
from .witness import Call

__tracebackhide__ = True

_NAMES = ("rewards", "terminations", "truncations", "infos")
_LEFT = f"{CALL} left"


class AECMonitor(MultiAgentMonitor):
    interface = "aec"

    def set_up(self) -> None:
        super().set_up()
        self.ledger = turns.Ledger()
        self.turns: dict[Any, int] = {}  # live turns so far
        self.flagged: set[Any] = set()  # finished, and still to make their dead step
        self.no_flags: dict[Any, bool] = {}
        self.mover: Any = None
        self.dead_step = False
        self.last_seen: Any = None  # what the mover observed on this turn, for the user's rules
        # A last() of its own need not read _cumulative_rewards.
        self.stock_last = getattr(self.env.last, "__module__", "").startswith(("pettingzoo.", "envguard."))

    def refresh(self) -> None:
        super().refresh()
        if self.options.rules:
            self.clear_until = -1

    def numbers(self, agent: Any, env_index: int | None) -> tuple[Any, Any]:
        return self.episode or None, self.turns.get(self.mover, 0) + (self.refusing and not self.dead_step)

    def read(self, name: str) -> Any:
        return getattr(self.env, name, None)

    def has_finished(self, agent: Any) -> bool:
        return is_flagged(agent, self.read("terminations"), self.read("truncations"))

    # A step.

    def step(self, action: Any) -> Any:  # type: ignore[override]
        """`Monitor.step` in one piece for the usual turn, on which nobody has finished and there is no mask."""
        try:
            env, counts = self.env, self.turns
            try:
                mover = env.agent_selection
                taken, space = counts.get(mover, 0), self.actions[mover]
                usual = (
                    taken < self.clear_until
                    and not (self.flagged or self.masks or self.exposed or env.terminations[mover])
                    and (
                        (type(action) in INTEGERS and action in space.choices)
                        or (action is not None and space.ok(action))
                    )
                    and env.infos[mover].get(MASK) is None
                )
            except Exception:
                usual = False
            if not usual:
                return Monitor.step(self, action)
            self.mover, self.dead_step, counts[mover] = mover, False, taken + 1
            self.action = frozen = self.recording.keep(action)
            try:
                result = env.step(action)
            except Exception as error:
                self.explain(error)
                raise
            self.ledger.act(mover)
            if not self.settle_usual_step():
                self.judge(self.judge_step())
            if frozen is not action:
                self.look_for_changes(action, frozen, (), None)
            return result
        except GuardError as error:
            raise error.with_traceback(None) from error.__cause__

    def before_step(self, action: Any) -> None:
        super().before_step(action)
        if self.order.running and not self.dead_step:
            self.turns[self.mover] = self.turns.get(self.mover, 0) + 1

    def judge_step_call(self, action: Any) -> Iterator[Finding]:
        if not self.order.running:
            yield from self.catch_up()
        if self.order.running:
            self.follow_outside_changes()
        yield from self.order.judge_step()
        if not self.order.running:
            return
        mover = self.read("agent_selection")
        self.dead_step, self.mover = self.has_finished(mover), mover  # in this order: it raises for what is no id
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
        if self.call is None or self.call[0] != "reset":  # in mid-episode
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
        mover, self.exposed = self.mover, ()
        self.masks.clear()
        if not self.order.running:  # the order is not checked, and there is nothing to hold this step against
            return
        if not self.dead_step:
            self.ledger.act(mover)
        if self.dead_step or self.flagged or not self.settle_usual_step():
            self.judge(self.judge_step())
        if self.options.rules and not self.dead_step:
            values = [entry(self.read(name), mover) for name in _NAMES]
            seen, self.last_seen = self.last_seen, None
            self.apply_rules(action, seen, *values, agent=mover)

    def settle_usual_step(self) -> bool:
        """If nobody came, left or finished and all is surely fine, book the rewards and answer True."""
        env, roster, owed = self.env, self.roster, self.ledger.owed
        try:
            live, rewards, infos, selected = roster.live, env.rewards, env.infos, env.agent_selection
            terminations, truncations = env.terminations, env.truncations
            if not (
                env.agents == live
                and (not roster.possible or env.possible_agents == roster.possible)
                and terminations == self.no_flags == truncations
                and (terminations[selected] is False or type(terminations[selected]) in self.flag_types)
                and (truncations[selected] is False or type(truncations[selected]) in self.flag_types)
                and selected in roster.live_set
                and rewards_ok(rewards)
                and ([*rewards] == live or rewards.keys() == roster.live_set)
                and isinstance(infos, dict)
                and ([*infos] == live or infos.keys() >= roster.live_set)
                and countOf(map(type, infos.values()), dict) == len(infos)
                and (
                    not self.stock_last
                    or env._cumulative_rewards[selected] == owed.get(selected, 0) + rewards[selected]
                )
            ):
                return False
        except Exception:
            return False
        for agent, reward in rewards.items():
            if reward:
                owed[agent] = owed.get(agent, 0) + reward
        return True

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
            fine = self.saw(agent, held) and self.env.infos[agent].get(MASK) is None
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
            fine = (
                (not observe or self.saw(self.env.agent_selection, result))
                and self.stock_last
                and result[4].get(MASK) is None
            )
        except Exception:
            fine = False
        if not fine:
            self.judge_call(("last", (), {}), self.judge_last(result, observe))
        return result

    def explain_call(self, call: Call, error: Exception) -> None:
        self.call = call
        try:
            self.explain(error)
        finally:
            self.call = None

    def saw(self, agent: Any, held: Any) -> bool:
        """Keep track of an observation, `held[0]`, and answer whether it is surely fine."""
        alone = getrefcount(held[0]) == ALONE and type(held[0]) is ndarray and held[0].base is None
        if not alone and self.watches_observations and (parts := reachable(held, 0)):
            others = [part for part in self.exposed if part[0][0] != agent]
            self.exposed = (*others, *(((agent, *keys), value) for keys, value in parts))
        if (self.options.rules or not self.recording.observed) and agent == self.env.agent_selection:
            self.last_seen = held[0] if self.options.rules else None
            if not self.recording.observed and not self.recording.actions:
                self.recording.saw(held[0])
            self.recording.observed = True
        return self.observations[agent].ok(held[0]) and not (self.masked or self.order.closed)

    def judge_observed(self, agent: Any, observation: Any) -> Iterator[Finding]:
        yield from self.order.judge_use()
        if not self.order.started:
            yield from self.catch_up()
        if agent not in self.roster.live_set:
            return
        finished = self.has_finished(agent)
        # An agent that has finished acts on nothing, so it may be shown None.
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
