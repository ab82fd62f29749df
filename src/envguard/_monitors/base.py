"""The course of a call, which all monitors share."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._frozen import has_changed
from .._options import Options
from .._rules import aliasing
from .._rules.custom import Transition, broken_rules
from .._rules.episode import Limit, judge_length, step_rate, tightest
from .._rules.render import judge_render
from .._stack.layers import layers_of, own, shows_reset
from .._stack.limits import Limits, given_limit
from .._violation import Finding
from .witness import Collector, Witness

__tracebackhide__ = True


class Monitor(Witness):
    def __init__(self, env: Any, options: Options, collect: Collector | None = None) -> None:
        super().__init__(env, options, collect)
        self.limit_source = Limits(env, options.max_episode_steps or (given_limit(env) if collect else None))
        self.limits: list[Limit] = []
        self.began = time.perf_counter()
        self.clear_until = -1  # up to this many steps, a step needs no look at the order or the length
        self.exposed: tuple[aliasing.Part, ...] = ()  # parts of the last observation that the environment can reach
        self.set_up()
        self.recompile()

    # What an adapter supplies.

    def set_up(self) -> None:
        raise NotImplementedError

    def action_ok(self, action: Any) -> bool:
        """Surely fine? It may raise."""
        return False

    def judge_action(self, action: Any) -> Iterator[Finding]:
        raise NotImplementedError

    def after_reset(self, result: Any) -> None:
        raise NotImplementedError

    def after_step(self, action: Any, result: Any) -> None:
        raise NotImplementedError

    def recompile(self) -> None:
        self.watches_observations = not self.muted("obs.overwritten")
        self.watches_actions = not self.muted("action.mutated")

    # The calls.

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        exposed = self.exposed
        before = aliasing.snapshot(exposed) if exposed else []
        result = [self.call_reset(args, kwargs)]
        self.finish_reset(result, args, kwargs)
        if exposed and (keys := aliasing.first_overwritten(exposed, before)) is not None:
            self.judge_call(("reset", args, kwargs), [aliasing.overwritten(keys, self.by_agent)])
        return result[0]

    def call_reset(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.call = "reset", args, kwargs
        try:
            if self.order.closed:
                self.judge(self.order.judge_use())
            self.episode, self.steps, self.exposed = self.episode + 1, 0, ()
            if self.interface:
                self.recording.begin(self.episode, args, kwargs, self.layers)
            return self.make_call(self.env.reset, *args, **kwargs)
        finally:
            self.call = None

    def finish_reset(self, held: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """The result comes in a list, so that its references can be counted."""
        self.call = "reset", args, kwargs
        try:
            self.start_episode()
            self.after_reset(held)
        finally:
            self.call = None
            self.refresh()

    def start_episode(self) -> None:
        self.order.start()
        self.limits = self.limit_source.read()
        self.began = time.perf_counter()

    def step(self, action: Any, wait: Callable[[], Any] | None = None) -> Any:
        """With `wait`, the action has been judged and sent already, and that gives the result."""
        if wait is None and not self.surely_fine(action):
            self.before_step(action)
        self.action = frozen = self.recording.keep(action)
        self.steps += 1
        exposed = self.exposed
        before = aliasing.snapshot(exposed) if exposed else None
        try:
            result = self.env.step(action) if wait is None else wait()
        except Exception as error:
            self.explain(error)
            raise
        self.after_step(action, result)
        if before or type(frozen) is tuple:
            self.look_for_changes(action, frozen, exposed, before)
        return result

    def surely_fine(self, action: Any) -> bool:
        try:
            return self.steps < self.clear_until and self.action_ok(action)
        except Exception:
            return False

    def look_for_changes(self, action: Any, frozen: Any, exposed: tuple[aliasing.Part, ...], before: Any) -> None:
        if type(frozen) is tuple and self.watches_actions and has_changed(action, frozen):
            self.judge(aliasing.judge_action_kept(action, frozen))
        if before and (keys := aliasing.first_overwritten(exposed, before)) is not None:
            self.judge([aliasing.overwritten(keys, self.by_agent)])

    def before_step(self, action: Any) -> None:
        self.action, self.refusing = action, True
        try:
            self.judge(self.judge_step_call(action))
            self.order.count_step()
        finally:
            self.refusing = False

    def judge_step_call(self, action: Any) -> Iterator[Finding]:
        if not self.order.running:
            yield from self.catch_up()
        yield from self.order.judge_step()
        yield from self.judge_length()
        yield from self.judge_action(action)

    def catch_up(self) -> Iterator[Finding]:
        """Notice a reset that did not pass through the guard, where the stack shows it."""
        if self.has_restarted() or (not self.order.started and shows_reset(layers_of(self.env))):
            self.episode, self.steps = self.episode + 1, 0
            self.recording.abandon("the guard did not see this episode's reset")
            self.start_episode()
            yield from self.join_episode()

    def has_restarted(self) -> bool:
        return any(own(layer, "_elapsed_steps") == 0 for layer in self.limit_source.time_limits)

    def join_episode(self) -> Iterator[Finding]:
        return iter(())

    def judge_length(self, taken: int | None = None) -> Iterator[Finding]:
        taken = self.steps if taken is None else taken
        if self.limits and taken >= tightest(self.limits, self.muted):
            self.limits = self.limit_source.read()  # it may have been raised in mid-episode
            wanted = [limit for limit in self.limits if not self.muted(limit.code)]
            yield from judge_length(wanted, taken, step_rate(taken, self.began))

    def look_again(self) -> None:
        """Take the slow path on the next step, as a space or a limit may have been changed."""
        self.clear_until = -1

    def stand_down(self, codes: Iterable[str]) -> None:
        """For `check`, which has another guard watching for these, or has told of them already."""
        self.muted.codes.update(codes)
        self.recompile()

    def refresh(self) -> None:
        plain = self.order.running and not self.order.closed
        self.clear_until = tightest(self.limits, self.muted) if plain else -1

    def render(self, *args: Any, **kwargs: Any) -> Any:
        self.call = "render", args, kwargs
        try:
            self.judge(self.order.judge_use())
            result = self.make_call(self.env.render, *args, **kwargs)
            self.judge(self.judge_render(result, *args, **kwargs))
        finally:
            self.call = None
        return result

    def judge_render(self, result: Any, *args: Any, **kwargs: Any) -> Iterator[Finding]:
        yield from judge_render(getattr(self.env, "render_mode", None), result)

    def close(self, *args: Any, **kwargs: Any) -> Any:
        self.order.close()
        self.clear_until = -1
        return self.env.close(*args, **kwargs)

    def make_call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except Exception as error:
            self.explain(error)
            raise

    def apply_rules(self, action: Any, *result: Any, agent: Any = None) -> None:
        self.tell_rules(action, result, *self.numbers(agent, None), agent)

    def tell_rules(self, action: Any, result: Any, episode: Any, step: Any, agent: Any = None) -> None:
        observation, reward, terminated, truncated, info = result
        transition = Transition(action, observation, reward, terminated, truncated, info, episode, step, agent)
        for finding in broken_rules(self.options.rules, transition):
            self.tell(finding)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"exposed": (), "action": None, "failed_call": None}
