"""The way from a finding to an error or a warning: its level, its place, its suspect and its episode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from .. import _mailbox
from .._errors import GuardError, SavableEpisode, error_with
from .._frozen import thaw
from .._levels import Muted, overridden
from .._options import Options
from .._replay.folder import save_into
from .._replay.recording import Recording
from .._rules.order import Order, crashed_after_close
from .._stack.layers import guard_options, name_of, wrapped_layers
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


class Witness:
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
        self.recording = Recording() if self.interface else Recording("this kind of environment is not recorded")
        self.episode = self.steps = 0
        self.call: Call | None = None  # None within a step
        self.failed_call: Call | None = None  # the last one in which the environment raised
        self.action: Any = None
        self.refusing = False  # the step under judgement has not been made

    def recompile(self) -> None:
        """Choose the fast tests again, since fewer checks are wanted."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Work out again for how long the fast path may be taken."""
        raise NotImplementedError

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


def _never_raising(findings: Iterable[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except Exception as error:
        text = f"{CALL} gave or was given a value that cannot be looked at: that raised {show_exception(error)}"
        yield Finding("result.unreadable", text, actual=show_exception(error))
