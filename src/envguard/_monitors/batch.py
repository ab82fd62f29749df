"""What the monitors of many sub-environments at once share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from .._rules import batches, outcome
from .._rules.aliasing import reachable
from .._rules.batches import DISABLED, NEXT_STEP, SAME_STEP, Clocks
from .._rules.declared import Declared
from .._rules.episode import UNLIMITED, tightest
from .._rules.masks import MASK, BatchMask
from .._rules.order import step_after_done
from .._spaces.elements import elements_test
from .._spaces.model import ACTION, OBSERVATION, Keyed, Node, Role, model, stacked
from .._spaces.tensors import first_true
from .._stack.layers import first_own
from .._violation import Finding, Place
from .base import Monitor
from .workers import Workers

__tracebackhide__ = True

_BOOL = np.dtype(bool)


class BatchMonitor(Monitor):
    """`steps` counts the calls since the last full reset, and `clocks` has each sub-environment's own numbers."""

    flag_names: tuple[str, ...] = ("terminations", "truncations")
    mode: str = SAME_STEP
    mode_is_declared = False
    pays_on_reset = False  # a wrapper may add to the zero reward of a step that only resets

    def set_up(self) -> None:
        self.size = int(first_own(self.layers, "num_envs"))
        self.observations = Declared(OBSERVATION, self.muted)
        self.actions = Declared(ACTION, self.muted)
        self.clocks = Clocks(self.size)
        self.ended: Any = None  # the sub-environments that ended on the last step, if any did
        self.mask: BatchMask | None = None
        self.workers = Workers(self.layers[-1])
        self.sent: Any = None
        self.reward_tests: dict[Any, Any] = {}
        self.judge_call(("wrap", (), {}), self.read_spaces())

    def space_of(self, role: Role) -> Any:
        return getattr(self.env, role.space_name)

    def model_of(self, role: Role, space: Any) -> Node:
        return stacked(model(space), self.size, batched=True)

    def read_spaces(self) -> Iterator[Finding]:
        for declared in (self.observations, self.actions):
            role = declared.site.role
            yield from declared.read(partial(self.space_of, role), partial(self.model_of, role))
        self.masked = isinstance(self.observations.node, Keyed) and MASK in self.observations.node.children

    masked = False

    def recompile(self) -> None:
        super().recompile()
        self.observations.compile()
        self.actions.compile()

    def refresh(self) -> None:
        waiting = self.mode == DISABLED and self.ended is not None
        if not self.order.running or self.order.closed or waiting or self.mask:
            self.clear_until = -1
        else:
            limit = tightest(self.limits, self.muted)
            self.clear_until = UNLIMITED if limit == UNLIMITED else self.clocks.oldest()[1] + limit

    def numbers(self, agent: Any, env_index: int | None) -> tuple[Any, Any]:
        tick = self.steps + self.refusing
        if env_index is None:
            return None, tick
        return int(self.clocks.episodes[env_index]), max(tick - int(self.clocks.began[env_index]), 0)

    def place(self, agent: Any, env_index: int | None) -> Place:
        place = super().place(agent, env_index)
        return replace(place, context=(*place.context, f"{self.size} sub-environments"))

    # Before a step.

    def action_ok(self, actions: Any) -> bool:
        return self.actions.ok(actions)

    def join_episode(self) -> Iterator[Finding]:
        self.clocks.restart(np.ones(self.size, bool), 0)
        return iter(())

    def judge_length(self, taken: int | None = None) -> Iterator[Finding]:
        if self.mode == DISABLED and self.ended is not None and (index := first_true(self.ended)):
            finding = step_after_done("its episode ended", index[0])
            fix = 'autoreset is disabled, so call reset(options={"reset_mask": terminations | truncations})'
            yield replace(finding, fix=fix)
        if self.limits:
            oldest, began = self.clocks.oldest()
            yield from (replace(finding, env_index=oldest) for finding in super().judge_length(self.steps - began))

    def judge_action(self, actions: Any) -> Iterator[Finding]:
        findings = list(self.actions.judge(actions))
        yield from findings
        if self.mask and not findings and not self.muted("action.masked"):
            yield from self.mask.judge_actions(actions, self.acting)

    def step_async(self, actions: Any) -> Any:
        if not self.steps < self.clear_until or not self.surely(self.actions.ok, actions):
            self.before_step(actions)
        self.sent = actions
        return self.make_call(self.env.step_async, actions)

    @staticmethod
    def surely(test: Callable[..., bool], *values: Any) -> bool:
        try:
            return test(*values)
        except Exception:
            return False

    def step_wait(self, *args: Any, **kwargs: Any) -> Any:
        return self.step(self.sent, partial(self.env.step_wait, *args, **kwargs))

    # After a reset or a step.

    def after_reset(self, held: list[Any]) -> None:
        self.clocks.restart(np.ones(self.size, bool), 0)
        self.ended = None
        self.judge(self.judge_reset(held))

    def judge_reset(self, held: list[Any]) -> Iterator[Finding]:
        if not outcome.has_parts(held[0], outcome.RESET):
            yield outcome.wrong_result(held[0], outcome.RESET)
            return
        self.exposed = reachable(held[0], 0) if self.watches_observations else ()
        yield from self.read_spaces()
        yield from self.judge_observations(*held[0])

    def judge_observations(self, observations: Any, infos: Any, ended: Any = None) -> Iterator[Finding]:
        self.mask = None
        if not self.observations.ok(observations):
            yield from self.read_spaces()
            yield from self.observations.judge(observations)
        yield from self.judge_infos(infos)
        self.mask = BatchMask.find(observations, infos, self.actions.node)
        if self.mask:
            given = infos.get(f"_{MASK}") if isinstance(infos, dict) else None
            self.acting = given.copy() if type(given) is ndarray else np.ones(self.size, bool)
            if type(ended) is ndarray and self.mode != SAME_STEP:
                self.acting &= ~ended
            yield from self.mask.judge(self.acting)

    def judge_infos(self, infos: Any) -> Iterator[Finding]:
        return batches.judge_info_dict(infos, self.size)

    def infos_ok(self, infos: Any) -> bool:
        return type(infos) is dict and (not infos or (MASK not in infos and not any(self.judge_infos(infos))))

    def after_step(self, actions: Any, result: Any) -> None:
        self.exposed = ()
        names = outcome.STEP if len(self.flag_names) == 2 else outcome.OLD_STEP
        if not outcome.has_parts(result, names):
            return self.judge([outcome.wrong_result(result, names)])
        ended: list[Any] = [None]
        try:
            try:
                if self.watches_observations:
                    self.exposed = reachable(result, 0)
                fine = self.step_ok(result, ended)
            except Exception:
                fine = False
            if not fine:
                self.judge(self.judge_step(result, ended))
            if self.options.rules:
                self.apply_rules(actions, *self.as_five(result))
        finally:
            # Last, since a finding belongs to the episode that has just ended.
            self.ended = ended[0]
            if ended[0] is not None:
                self.clocks.restart(ended[0], self.steps + (self.mode == NEXT_STEP))
                if self.mode == DISABLED:
                    self.clear_until = -1
        return None

    def as_five(self, result: Any) -> Any:
        return result

    def step_ok(self, result: Any, ended: list[Any]) -> bool:
        observations, rewards, *flags, infos = result
        shape = (self.size,)
        any_set = False
        for each in flags:
            if type(each) is not ndarray or each.dtype is not _BOOL or each.shape != shape:
                return False
            any_set = any_set or 1 in each.tobytes()
        if type(rewards) is not ndarray or rewards.shape != shape or rewards.dtype.kind not in "fi":
            return False
        if rewards.dtype not in self.reward_tests:
            self.reward_tests[rewards.dtype] = elements_test(rewards.dtype, shape, np.array(-np.inf), np.array(np.inf))
        finite = self.reward_tests[rewards.dtype]
        if any_set:
            ended[0] = flags[0] | flags[-1]
        if self.ended is not None and self.mode == NEXT_STEP and self.mode_is_declared:
            paid = not self.pays_on_reset and np.count_nonzero(rewards[self.ended])
            if paid or (any_set and 1 in (ended[0] & self.ended).tobytes()):
                return False
        return (
            (finite is None or finite(rewards))
            and not (self.masked or self.mask)
            and self.observations.ok(observations)
            and self.infos_ok(infos)
            and not (self.mode_is_declared and "final_obs" in infos)
        )

    def judge_step(self, result: Any, ended: list[Any]) -> Iterator[Finding]:
        observations, rewards, *flags, infos = result
        first, last = (batches.as_flags(each, self.size) for each in (flags[0], flags[-1]))
        now = None if first is None or last is None else first | last
        # Asking whether any is set would wait for the device.
        ended[0] = None if type(now) is ndarray and not now.any() else now
        shape = getattr(first_own(self.layers, "reward_space"), "shape", None)
        misfits = list(batches.judge_rewards(rewards, self.size, shape))
        yield from self.judge_observations(observations, infos, now)
        yield from misfits
        for name, each in zip(self.flag_names, flags, strict=True):
            yield from batches.judge_flags(name, each, self.size)
        if self.mode_is_declared and now is not None:
            if self.mode == NEXT_STEP and self.ended is not None:
                judged = None if misfits or self.pays_on_reset or len(rewards.shape) > 1 else rewards
                yield from batches.judge_next_step(self.ended, judged, now)
            yield from batches.judge_final_obs(self.mode, infos, now)

    def apply_rules(self, action: Any, *result: Any, agent: Any = None) -> None:
        self.tell_rules(action, result, self.clocks.episodes + 0, self.steps - self.clocks.began)

    # Workers.

    def explain(self, error: Exception) -> None:
        if (relayed := self.workers.relay(error)) is not None:
            self.raise_error(relayed, None)
        super().explain(error)

    def cause_of(self, error: Exception) -> Finding | None:
        return (None if self.order.closed else self.workers.explain(error)) or super().cause_of(error)

    def close(self, *args: Any, **kwargs: Any) -> Any:
        self.workers.prepare_to_close()
        return super().close(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"reward_tests": {}}
