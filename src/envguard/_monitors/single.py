"""One agent in one environment: Gymnasium, and Gym 0.26 and 0.21."""

from __future__ import annotations

from collections.abc import Iterator
from math import isfinite
from sys import getrefcount
from typing import Any

from numpy import ndarray

from .._errors import GuardError
from .._replay.recording import UNCOUNTED_STEPS
from .._rules import outcome
from .._rules.aliasing import reachable, snapshot
from .._rules.declared import Declared
from .._rules.masks import MASK, Mask
from .._rules.outcome import FLAG_TYPES, REWARD_TYPES, is_set
from .._rules.render import judge_render
from .._spaces.fast import INTEGERS
from .._spaces.model import ACTION, OBSERVATION, Array, Keyed
from .._stack.layers import first_own, has_layer, space_holder
from .._violation import Finding
from .base import Monitor

__tracebackhide__ = True


class SingleMonitor(Monitor):
    interface = "gym"
    flag_names = ("terminated", "truncated")

    def set_up(self) -> None:
        self.observations = Declared(OBSERVATION, self.muted)
        self.actions = Declared(ACTION, self.muted)
        self.mask: Mask | None = None
        self.choose_tests()
        # The step at which a layer below starts the next episode by itself: Gymnasium 1 spends a step on the reset.
        self.autoreset_at = None
        if has_layer(self.layers, "Autoreset", "AutoResetWrapper"):
            self.autoreset_at = -1 if has_layer(self.layers, "Autoreset") else 0
        self.judge_call(("wrap", (), {}), self.read_spaces())

    def read_spaces(self) -> Iterator[Finding]:
        yield from self.observations.read(lambda: self.env.observation_space)
        yield from self.actions.read(lambda: self.env.action_space)
        self.choose_tests()

    def recompile(self) -> None:
        self.observations.compile()
        self.actions.compile()
        self.choose_tests()

    def choose_tests(self) -> None:
        super().recompile()
        self.holder = space_holder(self.env)
        node = self.observations.node
        self.watches_observations &= not (isinstance(node, Array) and node.kind == "Discrete")
        self.masked = isinstance(node, Keyed) and MASK in node.children
        self.watches_spaces = not (self.observations.rebuilt or self.actions.rebuilt)
        self.flag_types = FLAG_TYPES | ({int, float} if self.muted("flag.int", self.flag_names[0]) else set())
        self.any_reward = self.muted("reward.type", "") and self.muted("reward.nan", "")

    def refresh(self) -> None:
        super().refresh()
        usual = not (self.mask or self.masked or self.options.rules)
        self.clear_until = min(self.clear_until, self.steps + UNCOUNTED_STEPS) if usual else -1

    def catch_up(self) -> Iterator[Finding]:
        if self.order.ending and self.autoreset_at is not None:
            self.episode, self.steps, self.mask = self.episode + 1, self.autoreset_at, None
            self.start_episode()
        else:
            yield from super().catch_up()

    def action_ok(self, action: Any) -> bool:
        return self.actions.ok(action)

    def judge_action(self, action: Any) -> Iterator[Finding]:
        fine = self.actions.ok(action)
        if not fine:
            yield from self.read_spaces()
            findings = list(self.actions.judge(action))
            yield from findings
            fine = not findings
        if self.mask and fine and not self.muted("action.masked"):
            yield from self.mask.judge_action(action)

    def after_reset(self, held: list[Any]) -> None:
        self.mask = None
        try:
            fine = self.episode > 1 and self.reset_ok(held[0])
        except Exception:
            fine = False
        if not fine:
            self.judge(self.judge_reset(held))

    def reset_ok(self, result: Any) -> bool:
        if type(result) is not tuple or len(result) != 2 or type(result[1]) is not dict or MASK in result[1]:
            return False
        self.exposed = reachable(result, 0) if self.watches_observations else ()
        if self.masked or not self.spaces_stand() or not self.observations.ok(result[0]):
            self.exposed = ()
            return False
        self.recording.saw(result[0])
        return True

    def judge_reset(self, held: list[Any]) -> Iterator[Finding]:
        if not outcome.has_parts(held[0], outcome.RESET):
            yield outcome.wrong_result(held[0], outcome.RESET)
            return
        self.exposed = reachable(held[0], 0) if self.watches_observations else ()
        yield from self.judge_start(*held[0])

    def judge_start(self, observation: Any, info: Any) -> Iterator[Finding]:
        self.recording.saw(observation)
        if self.episode == 1 or not self.watches_spaces or not self.spaces_stand():
            yield from self.read_spaces()
        if self.episode == 1:
            yield from self.observations.judge_identity(lambda: self.env.observation_space)
            yield from self.actions.judge_identity(lambda: self.env.action_space)
            self.choose_tests()
        yield from self.observations.judge(observation)
        yield from outcome.judge_info(info)
        yield from self.judge_mask(observation, info)

    def spaces_stand(self) -> bool:
        env = self.env
        return env.observation_space is self.observations.space and env.action_space is self.actions.space

    def step(self, action: Any) -> Any:  # type: ignore[override]
        """`Monitor.step` in one piece for the usual step, since at this cost each further function call shows."""
        try:
            steps, actions = self.steps, self.actions
            if steps >= self.clear_until:
                return Monitor.step(self, action)
            if type(action) in INTEGERS and action in actions.choices:
                frozen = action
                self.recording.actions.append(action)
            else:
                dtype, shape, elements_ok = actions.form
                if type(action) is ndarray and action.dtype is dtype and action.shape == shape:
                    usual = elements_ok is None or elements_ok(action)
                else:
                    usual = self.surely_fine(action)
                if not usual:
                    return Monitor.step(self, action)
                frozen = self.recording.keep(action)
            self.steps, self.action = steps + 1, frozen
            holder, observations, exposed = self.holder, self.observations, self.exposed
            before = exposed and snapshot(exposed)
            try:
                result = self.env.step(action)
            except Exception as error:
                self.explain(error)
                raise
            try:
                observation, reward, terminated, truncated, info = result if type(result) is tuple else ()
                dtype, shape, elements_ok = observations.form
                if type(observation) is ndarray and observation.dtype is dtype and observation.shape == shape:
                    usual = elements_ok is None or elements_ok(observation)
                    # Referred to by the result, the name and the argument only: the environment cannot reach it.
                    alone = getrefcount(result[0]) == 3 and observation.base is None
                else:
                    usual, alone = observations.ok(observation), False
                usual = (
                    usual
                    and ((type(reward) in REWARD_TYPES and isfinite(reward)) or self.any_reward)
                    and type(info) is dict
                    and (not info or MASK not in info)
                    and (
                        (holder.observation_space is observations.space and holder.action_space is actions.space)
                        or not self.watches_spaces
                    )
                    and (terminated is False is truncated or self.settle_flags(terminated, truncated))
                )
            except Exception:
                usual = False
            if before or not (usual and alone):
                observation = None  # so that its references can be counted
                if usual:
                    self.exposed = reachable(result, 0) if self.watches_observations else ()
                else:
                    self.after_step(action, result)
            if before or (frozen is not action and (type(action) is not ndarray or action.tobytes() != frozen[-1])):
                self.look_for_changes(action, frozen, exposed, before)
            return result
        except GuardError as error:
            raise error.with_traceback(None) from error.__cause__

    def settle_flags(self, terminated: Any, truncated: Any) -> bool:
        """If both are surely fine, note an ending and answer True."""
        for flag in (terminated, truncated):
            if type(flag) not in FLAG_TYPES and not (type(flag) in self.flag_types and flag in (0, 1)):
                return False
        if terminated or truncated:
            self.order.end(bool(terminated), self.steps)
            self.clear_until = -1
        return True

    def after_step(self, action: Any, result: Any) -> None:
        self.exposed = ()
        if not outcome.has_parts(result, outcome.STEP):
            return self.judge([outcome.wrong_result(result, outcome.STEP)])
        self.judge(self.judge_step(result))
        return self.apply_rules(action, *result) if self.options.rules else None

    def judge_step(self, result: Any) -> Iterator[Finding]:
        self.exposed = reachable(result, 0) if self.watches_observations else ()
        observation, reward, terminated, truncated, info = result
        self.mask = None
        if is_set(terminated) or is_set(truncated):
            self.order.end(is_set(terminated), self.steps)
        if not self.observations.ok(observation) or (self.watches_spaces and not self.spaces_stand()):
            yield from self.read_spaces()
            yield from self.observations.judge(observation)
        if type(reward) is not float or not isfinite(reward):
            yield from outcome.judge_reward(reward, getattr(first_own(self.layers, "reward_space"), "shape", None))
        for name, flag in zip(self.flag_names, (terminated, truncated), strict=False):
            if type(flag) is not bool:
                yield from outcome.judge_flag(name, flag)
        yield from outcome.judge_info(info)
        yield from self.judge_mask(observation, info)

    def judge_mask(self, observation: Any, info: Any) -> Iterator[Finding]:
        self.mask = Mask.find(observation, info, self.actions.node)
        if self.mask:
            yield from self.mask.judge(must_act=self.order.running)


class FourValueMonitor(SingleMonitor):
    """Gym 0.21's contract: `reset` returns the observation alone, and `step` has one `done` flag."""

    interface = "gym21"
    flag_names = ("done",)  # type: ignore[assignment]

    step = Monitor.step

    def reset_ok(self, result: Any) -> bool:
        return False

    def judge_reset(self, held: list[Any]) -> Iterator[Finding]:
        self.exposed = reachable(held, 0) if self.watches_observations else ()
        with_info = self.call is not None and self.call[2].get("return_info")  # Gym 0.22 to 0.25
        return super().judge_reset(held) if with_info else self.judge_start(held[0], {})

    def after_step(self, action: Any, result: Any) -> None:
        if not outcome.has_parts(result, outcome.OLD_STEP):
            return self.judge([outcome.wrong_result(result, outcome.OLD_STEP)])
        observation, reward, done, info = result
        cut_off = done is True and isinstance(info, dict) and info.get("TimeLimit.truncated") is True
        return super().after_step(action, (observation, reward, False if cut_off else done, cut_off, info))

    def judge_render(self, result: Any, *args: Any, **kwargs: Any) -> Iterator[Finding]:
        mode = args[0] if args else kwargs.get("mode")
        if mode != "human":  # there it returns whether the window is open
            yield from judge_render(mode, result)
