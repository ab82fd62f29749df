"""What the monitors of many sub-environments at once share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from .._frozen import ARRAY, bytes_differ
from .._rules import batches, outcome
from .._rules.aliasing import reachable
from .._rules.batches import DISABLED, NEXT_STEP, SAME_STEP, Clocks
from .._rules.declared import Declared
from .._rules.episode import UNLIMITED, tightest
from .._rules.masks import MASK, BatchMask
from .._rules.order import step_after_done
from .._spaces.elements import finite
from .._spaces.model import ACTION, OBSERVATION, Keyed, Node, Role, model, stacked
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
        self.ended: Any = None  # the indices of the sub-environments that ended on the last step, if any did
        self.mask: BatchMask | None = None
        self.workers = Workers(self.layers[-1])
        self.sent: Any = None
        self.masked = False
        self.shape = (self.size,)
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
            self.clear_until = UNLIMITED if limit == UNLIMITED else self.steps + limit - self.oldest()[1]

    def oldest(self) -> tuple[int, int]:
        """The sub-environment with the longest episode, and its steps so far."""
        steps = self.clocks.numbers(self.steps)[1]
        index = int(steps.argmax())
        return index, int(steps[index])

    def numbers(self, agent: Any, env_index: int | None) -> tuple[Any, Any]:
        tick = self.steps + self.refusing
        if env_index is None:
            return None, tick
        episodes, steps = self.clocks.numbers(tick)
        return int(episodes[env_index]), max(int(steps[env_index]), 0)

    def place(self, agent: Any, env_index: int | None) -> Place:
        place = super().place(agent, env_index)
        return replace(place, context=(*place.context, f"{self.size} sub-environments"))

    # Before a step.

    def action_ok(self, actions: Any) -> bool:
        return self.actions.ok(actions)

    def join_episode(self) -> Iterator[Finding]:
        self.clocks.restart(np.arange(self.size), 0)
        return iter(())

    def judge_length(self, taken: int | None = None) -> Iterator[Finding]:
        if self.mode == DISABLED and self.ended is not None:
            finding = step_after_done("its episode ended", int(self.ended[0]))
            fix = 'autoreset is disabled, so call reset(options={"reset_mask": terminations | truncations})'
            yield replace(finding, fix=fix)
        if self.limits:
            oldest, steps = self.oldest()
            yield from (replace(finding, env_index=oldest) for finding in super().judge_length(steps))

    def judge_action(self, actions: Any) -> Iterator[Finding]:
        findings = list(self.actions.judge(actions))
        yield from findings
        if self.mask and not findings and not self.muted("action.masked"):
            yield from self.mask.judge_actions(actions, self.acting)

    def step(self, actions: Any, wait: Any = None) -> Any:
        """`Monitor.step` in one piece for the usual step: an array of actions, and no observation to watch."""
        dtype, shape, elements_ok = self.actions.form
        fits = type(actions) is ndarray and actions.dtype is dtype and actions.shape == shape
        if not (fits and self.steps < self.clear_until and not self.exposed and not self.options.rules):
            return Monitor.step(self, actions, wait)
        if wait is None and elements_ok is not None and not elements_ok(actions):
            return Monitor.step(self, actions)
        self.action = frozen = ARRAY, dtype, shape, actions.tobytes()
        self.steps += 1
        try:
            result = self.env.step(actions) if wait is None else wait()
        except Exception as error:
            self.explain(error)
            raise
        if not self.settle_usual_step(result):
            self.judge_whole_step(actions, result)
        if bytes_differ(actions, frozen[3]):
            self.look_for_changes(actions, frozen, (), None)
        return result

    def step_async(self, actions: Any) -> Any:
        if not self.surely_fine(actions):
            self.before_step(actions)
        self.sent = actions
        return self.make_call(self.env.step_async, actions)

    def step_wait(self, *args: Any, **kwargs: Any) -> Any:
        return self.step(self.sent, partial(self.env.step_wait, *args, **kwargs))

    # After a reset or a step.

    def after_reset(self, held: list[Any]) -> None:
        self.clocks.restart(np.arange(self.size), 0)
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
        if self.options.rules or not self.settle_usual_step(result):
            self.judge_whole_step(actions, result)

    def judge_whole_step(self, actions: Any, result: Any) -> None:
        self.exposed = ()
        names = outcome.STEP if len(self.flag_names) == 2 else outcome.OLD_STEP
        if not outcome.has_parts(result, names):
            return self.judge([outcome.wrong_result(result, names)])
        ended = None
        try:
            with contextlib.suppress(Exception):  # flags that cannot be read are a finding of their own
                ended = batches.as_flags(result[2], self.size) | batches.as_flags(result[-2], self.size)
            self.judge(self.judge_step(result, ended))
            if self.options.rules:
                self.tell_rules(actions, self.as_five(result), *self.clocks.numbers(self.steps))
        finally:
            self.note_endings(ended)  # last, since a finding belongs to the episode that has just ended
        return None

    def note_endings(self, flags: Any) -> None:
        indices = flags.nonzero()[0] if type(flags) is ndarray else ()
        self.ended = indices if len(indices) else None
        if self.ended is not None:
            self.clocks.restart(indices, self.steps + (self.mode == NEXT_STEP))
            if self.mode == DISABLED:
                self.clear_until = -1
        elif flags is not None and type(flags) is not ndarray:
            self.clocks.restart_on_device(flags, self.steps + (self.mode == NEXT_STEP))

    def as_five(self, result: Any) -> Any:
        return result

    def settle_usual_step(self, result: Any) -> bool:
        """If all is surely fine, note the endings and answer True."""
        if type(result) is not tuple or len(result) != 3 + len(self.flag_names) or self.masked or self.mask:
            return False
        try:
            exposed = reachable(result, 0) if self.watches_observations else ()
            rewards, first, last, infos = result[1], result[2], result[-2], result[-1]
            if not (
                type(rewards) is type(first) is type(last) is ndarray
                and rewards.shape == first.shape == last.shape == self.shape
                and first.dtype is last.dtype is _BOOL
                and rewards.dtype.kind in "fi"
                and finite(rewards)
                and self.observations.ok(result[0])
                and self.infos_ok(infos)
            ):
                return False
            ended = first | last if 1 in first.tobytes() else last
            if self.mode_is_declared and "final_obs" in infos and any(batches.judge_final_obs(self.mode, infos, ended)):
                return False
        except Exception:
            return False
        resetting = self.ended
        if resetting is not None and self.mode == NEXT_STEP and self.mode_is_declared:
            paid = not self.pays_on_reset and any(rewards[resetting].tolist())
            if paid or 1 in ended[resetting].tobytes():
                return False
        self.exposed = exposed
        if resetting is not None or 1 in ended.tobytes():
            self.note_endings(ended)
        return True

    def judge_step(self, result: Any, now: Any) -> Iterator[Finding]:
        self.exposed = reachable(result, 0) if self.watches_observations else ()
        observations, rewards, *flags, infos = result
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
