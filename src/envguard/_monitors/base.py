"""What all monitors share: the course of a call, and the way from a finding to an error or a warning."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from .. import _mailbox
from .._errors import GuardError, SavableEpisode, error_with
from .._frozen import has_changed, thaw
from .._levels import Muted, overridden
from .._options import Options
from .._replay.folder import save_into
from .._replay.recording import Recording
from .._rules import aliasing
from .._rules.custom import Transition, broken_rules
from .._rules.episode import Limit, judge_length, step_rate, tightest
from .._rules.order import Order, crashed_after_close
from .._rules.render import judge_render
from .._stack.layers import guard_options, layers_of, name_of, own, shows_reset, wrapped_layers
from .._stack.limits import Limits, given_limit
from .._stack.old_api import explain_old_api
from .._stack.suspect import find_suspect
from .._text import show, show_exception
from .._violation import CALL, Finding, Place, describe, with_line
from .._warn import warn_once

__tracebackhide__ = True

Collector = Callable[[GuardError], object]
Call = tuple[str, tuple[Any, ...], dict[str, Any]]

_NOTE = "envguard: raised in"
# A fresh environment that plays the one episode cannot show these.
_FROM_EARLIER = {"order.after_close", "order.closed", "agents.done_at_reset", "space.rebuilt"}


class Monitor:
    """With `collect`, each finding goes there once and no warning is given: that is how `check*` calls listen."""

    interface: str | None = None  # its name in an episode file, if its episodes can be replayed
    by_agent = False

    def __init__(self, env: Any, options: Options, collect: Collector | None = None) -> None:
        self.env, self.options, self.collect = env, options, collect
        self.layers = wrapped_layers(env)
        levels = options.levels.table(each.levels for each in guard_options(env))
        self.levels = levels if collect else overridden(levels)
        self.muted = Muted(code for code, level in self.levels.items() if level is None)
        self.order = Order()
        self.limit_source = Limits(env, options.max_episode_steps or (given_limit(env) if collect else None))
        self.limits: list[Limit] = []
        self.recording = Recording() if self.interface else Recording("this kind of environment is not recorded")
        self.episode = self.steps = 0
        self.began = time.perf_counter()
        self.clear_until = -1  # up to this many steps, a step needs no look at the order or the length
        self.exposed: tuple[aliasing.Part, ...] = ()  # parts of the last observation that the environment can reach
        self.call: Call | None = None  # None within a step
        self.failed_call: Call | None = None  # the last one in which the environment raised
        self.action: Any = None
        self.refusing = False  # the step under judgement has not been made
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
        """Choose the fast tests again, since fewer checks are wanted."""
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
        self.episode, self.steps, self.exposed = self.episode + 1, 0, ()
        try:
            if self.interface:
                self.recording.begin(self.episode, args, kwargs, self.layers)
            if self.order.closed:
                self.judge(self.order.judge_use())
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
        try:
            fine = self.steps < self.clear_until and self.action_ok(action)
        except Exception:
            fine = False
        if not fine and wait is None:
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
        rewound = any(own(layer, "_elapsed_steps") == 0 for layer in self.limit_source.time_limits)
        if rewound or (not self.order.started and shows_reset(layers_of(self.env))):
            self.episode, self.steps = self.episode + 1, 0
            self.recording.abandon("the guard did not see this episode's reset")
            self.start_episode()
            yield from self.join_episode()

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

    def stand_down(self) -> None:
        """For a guard of the user's inside a stack that `check` watches itself. Their rules still apply."""
        self.muted.codes |= self.levels.keys() - {"rule.failed"}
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

    # From findings to the user.

    def explain(self, error: Exception) -> None:
        """Raise a GuardError in place of the environment's exception where its cause is known; else add a note."""
        self.failed_call = self.call
        if isinstance(error, GuardError | Warning):
            return
        finding = None
        with contextlib.suppress(Exception):
            finding = self.cause_of(error)
        if finding:
            self.tell(finding, cause=error)
        with contextlib.suppress(Exception):  # Python 3.10 has no notes
            if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
                place = self.place(None, None)
                step = "" if self.call else f", step {place.step}"
                note = f"{_NOTE} {place.call}() at episode {place.episode or 1}{step}, {', '.join(place.context)}"
                getattr(error, "add_note")(note)  # noqa: B009

    def cause_of(self, error: Exception) -> Finding | None:
        return explain_old_api(error, self.layers) or (crashed_after_close(error) if self.order.closed else None)

    def judge(self, findings: Iterable[Finding]) -> None:
        try:
            for finding in _never_raising(findings):
                self.tell(finding)
        finally:
            self.refresh()

    def judge_call(self, call: Call, findings: Iterable[Finding]) -> None:
        self.call = call
        try:
            self.judge(findings)
        finally:
            self.call = None

    def tell(self, finding: Finding, cause: Exception | None = None) -> None:
        level = self.levels[finding.code]
        if level is None or self.muted(finding.code, finding.key):
            return
        place = self.place(finding.agent, finding.env_index)
        if finding.suspect is None and place.call:
            with contextlib.suppress(Exception):
                suspect = find_suspect(self.layers, finding.code, place.call, finding.agent)
                finding = replace(finding, suspect=suspect)
        violation = describe(finding, level, place)
        if level == "warning" or self.collect:
            self.muted.given.add((finding.code, finding.key))
            self.recompile()
        if self.collect:
            found = error_with(violation, self.episode_for(finding.code))
            found.__cause__ = cause
            self.collect(found)
            if level == "error":
                raise found
        elif level == "warning":
            if self.options.on_violation:
                self.options.on_violation(violation)
            warn_once(violation, (self.identity(), finding.code, finding.key))
        else:
            error = self.with_episode(GuardError(violation))
            _mailbox.post(error.violation)
            self.raise_error(error, cause)

    def raise_error(self, error: GuardError, cause: Exception | None) -> None:
        if self.options.on_violation:
            self.options.on_violation(error.violation)
        raise error from cause

    def with_episode(self, error: GuardError) -> GuardError:
        violation, episode = error.violation, self.episode_for(error.code)
        if isinstance(episode, str):
            worth_saying = self.options.save_to or self.recording.lost
            line = f"no replay is available: {episode}" if worth_saying else None
        else:
            line = self.options.save_to and save_into(self.options.save_to, episode, violation)
        if line:
            violation = replace(violation, message=with_line(violation.message, "replay", line))
        return error_with(violation, episode)

    def episode_for(self, code: str) -> SavableEpisode | str:
        name, args, _ = self.call or ("step", (), {})
        if code in _FROM_EARLIER or (code, name) == ("obs.overwritten", "reset"):
            return "it depends on calls before this episode"
        try:
            return self.recording.episode(
                self.layers,
                (self.action,) if self.refusing else (),
                interface=self.interface,
                last_call=None if name in ("reset", "step") else (name, args[0] if args else None),
                options={key: value for key, value in self.options.plain().items() if key != "save_to"},
                rules=self.options.rules,
            )
        except Exception as error:
            return f"the recording failed with {show_exception(error)}"

    def numbers(self, agent: Any, env_index: int | None) -> tuple[Any, Any]:
        """The episode and the step that a finding belongs to."""
        return self.episode or None, self.steps + self.refusing

    def place(self, agent: Any, env_index: int | None) -> Place:
        episode, step = self.numbers(agent, env_index)
        if self.call is None:
            action = self.action if self.refusing else thaw(self.action)
            return Place("step", episode, step, (f"action {show(action)}", name_of(self.layers)))
        name, args, kwargs = self.call
        given = [*map(show, args), *(f"{key}={show(value)}" for key, value in kwargs.items() if value is not None)]
        return Place(name, episode, step, (f"{name}({', '.join(given)})", name_of(self.layers)))

    def identity(self) -> tuple[Any, ...]:
        """The same for all copies of an environment, and new when a notebook defines its class again."""
        codes = [getattr(type(layer).step, "__code__", None) for layer in self.layers]
        return name_of(self.layers), *(type(layer).__qualname__ for layer in self.layers), *codes, *map(id, codes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"exposed": (), "action": None, "failed_call": None}


def _never_raising(findings: Iterable[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except Exception as error:
        text = f"{CALL} gave or was given a value that cannot be looked at: that raised {show_exception(error)}"
        yield Finding("result.unreadable", text, actual=show_exception(error))
