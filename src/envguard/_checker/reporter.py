"""The way from a finding to an error or a warning: its level, its place, its suspect and its episode."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import _mailbox
from .._adapters.base import FOUR_FIELDS
from .._adapters.call import ABSENT, Call
from .._crashes import explain_crash
from .._crashes.scene import Scene, Seen
from .._episodes.episode import is_pending
from .._errors import GuardError, SavableEpisode, add_cause, error_with, noted_cause
from .._finding import Finding
from .._levels import level_table, overridden
from .._message import ALLOW, Place, describe, with_line
from .._options import Options
from .._replay.folder import save_into
from .._replay.recording import UNSEEN_RESET, Recording
from .._rules.action_masks import ActionMasks
from .._rules.base import Context
from .._rules.call_order import crashed_after_close
from .._snapshots import restore
from .._specs.site import Muted
from .._stack.layers import guard_options, name_of
from .._stack.old_api import explain_old_api
from .._stack.suspect import find_suspect
from .._text import show, show_exception
from .._violation import Violation
from .._warn import warn_once
from .workers import Workers

__tracebackhide__ = True

Collector = Callable[[GuardError], object]

# They hear of each violation, and of each exception that leaves a guard.
listeners: set[Callable[[Any], None]] = set()

_NOTE = "envguard: raised in"
# A fresh environment that runs the one episode cannot show these.
_FROM_EARLIER = {"order.after_close", "order.closed", "agents.done_at_reset", "space.rebuilt"}


class Reporter:
    def __init__(
        self, context: Context, options: Options, recording: Recording, collect: Collector | None, saved: dict[str, Any]
    ) -> None:
        self.context, self.options, self.recording, self.collect = context, options, recording, collect
        self.allow = ALLOW
        self.asked_mask: Callable[[], Any] | None = None  # what action_masks() gave for this step, where that is known
        self.failed_call: Call | None = None  # the last one in which the environment raised, if findings are collected
        self._by_options = level_table(
            options.levels, tuple(each.levels for each in guard_options(context.adapter.env))
        )
        if saved:
            self.levels = self._by_options | dict(saved["overridden"])
        else:
            self.levels = self._by_options if collect else overridden(self._by_options)
        off = frozenset(code for code, level in self.levels.items() if level is None)
        context.muted = Muted(off | context.adapter.traits.allows, frozenset(saved.get("given", ())))

    @property
    def layers(self) -> list[Any]:
        return self.context.adapter.layers  # type: ignore[no-any-return]

    def seen(self, **more: Any) -> Seen:
        adapter, finished = self.context.adapter, getattr(self.context.episode, "finished", ())
        warned = {code for code, _ in self.context.muted.given}
        return Seen(
            adapter.env, adapter.size, 4 if adapter.step_fields == FOUR_FIELDS else 5, finished, warned=warned, **more
        )

    def state(self) -> dict[str, Any]:
        levels = () if self.levels is self._by_options else self.levels.items() - self._by_options.items()
        return {"overridden": tuple(levels), "given": tuple(self.context.muted.given)}

    def add(self, finding: Finding, call: Call) -> bool:
        """Put a finding on the call, if it is wanted and new. The answer is whether it is an error."""
        if self.context.muted(finding.code, finding.key):
            return False
        if not any((finding.code, finding.key) == (other.code, other.key) for other in call.findings):
            call.findings += (finding,)
        return self.levels[finding.code] == "error"

    def report(self, finding: Finding, call: Call, cause: Exception | None = None) -> None:
        level, context = self.levels[finding.code], self.context
        if level is None or context.muted(finding.code, finding.key):
            return
        if finding.suspect is None:
            with contextlib.suppress(Exception):
                finding = replace(finding, suspect=find_suspect(self.layers, finding.code, call.name, finding.agent))
        violation = describe(finding, level, self.place(call, finding.env_index), self.allow)
        if level == "warning" or self.collect:
            context.muted = context.muted._replace(given=context.muted.given | {(finding.code, finding.key)})
            context.replan()
        if self.collect:
            found = error_with(violation, self._episode_for(finding.code, call))
            found.__cause__ = cause
            self.collect(found)
            if level == "error":
                raise found
        elif level == "warning":
            self._announce(violation)
            warn_once(violation, (self._identity(), finding.code, finding.key))
        else:
            error = self._with_episode(GuardError(violation), call)
            _mailbox.post(error.violation)
            self._raise(error, cause)

    def _raise(self, error: GuardError, cause: Exception | None) -> None:
        self._announce(error.violation)
        for listener in listeners:
            listener(error)
        raise error from cause

    def _announce(self, violation: Violation) -> None:
        for listener in listeners:
            listener(violation)
        if self.options.on_violation:
            self.options.on_violation(violation)

    def explain(self, error: Exception, call: Call, workers: Workers | None, masks: ActionMasks) -> None:
        """Raise a GuardError in place of the environment's exception where its cause is known; else add a note."""
        self.failed_call = call if self.collect else None
        if workers and (relayed := workers.relay(error)) is not None:
            self._raise(relayed, None)
        if isinstance(error, GuardError | Warning):
            return
        finding, is_closed = None, self.context.episode.closed
        with contextlib.suppress(Exception):
            finding = (workers.explain(error) if workers and not is_closed else None) or explain_old_api(
                error, self.layers
            )
        if finding := finding or (crashed_after_close(error) if is_closed else None):
            self.report(finding, call, error)
        with contextlib.suppress(Exception):  # Python 3.10 has no notes
            if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
                place = self.place(call)
                step = f", step {place.step}" if call.name == "step" else ""
                note = f"{_NOTE} {call.name}() at episode {place.episode or 1}{step}, {', '.join(place.context)}"
                getattr(error, "add_note")(note)  # noqa: B009
        with contextlib.suppress(Exception):
            if not self.collect and not noted_cause(error):
                scene = Scene(error, [self.seen()], call, masks.verdict_on(call.action, self.asked_mask))
                if (cause := explain_crash(scene)) and self.levels[cause.code]:
                    violation = describe(cause, "warning", self.place(call))
                    add_cause(error, violation)
                    for listener in listeners:
                        listener(violation)
        for listener in () if self.collect else listeners:
            listener(error)

    def place(self, call: Call, env_index: int | None = None) -> Place:
        if call.name == "step":
            made = f"action {show(call.action if call.sent is ABSENT else restore(call.sent))}"
        else:
            keywords = (f"{key}={show(value)}" for key, value in (call.kwargs or {}).items() if value is not None)
            made = f"{call.name}({', '.join([*map(show, call.args), *keywords])})"
        size = self.context.adapter.size
        context = made, name_of(self.layers), *([f"{size} sub-environments"] if size else [])
        episode, step = self.context.episode.numbers(call, env_index)
        return Place(call.name, episode, step, context)

    def _with_episode(self, error: GuardError, call: Call) -> GuardError:
        violation, episode = error.violation, self._episode_for(error.code, call)
        if isinstance(episode, str):
            worth_saying = self.options.save_to or self.recording.lost
            line = f"no replay is available: {episode}" if worth_saying else None
        else:
            line = self.options.save_to and save_into(self.options.save_to, episode, violation)
        if line:
            violation = replace(violation, message=with_line(violation.message, "replay", line))
        return error_with(violation, episode)

    def _episode_for(self, code: str, call: Call) -> SavableEpisode | str:
        if code in _FROM_EARLIER or (code, call.name) == ("obs.overwritten", "reset"):
            return "it depends on calls before this episode"
        if self.context.episode.missed_reset and self.recording.is_on:
            return UNSEEN_RESET
        try:
            action = call.action if call.sent is ABSENT else restore(call.sent)
            return self.recording.episode(
                self.layers,
                (action,) if is_pending(call) else (),
                interface=self.context.adapter.recorded_as,
                last_call=None if call.name in ("reset", "step") else (call.name, call.args[0] if call.args else None),
                options={key: value for key, value in self.options.plain().items() if key != "save_to"},
                rules=self.options.rules,
            )
        except Exception as error:
            return f"the recording failed with {show_exception(error)}"

    def _identity(self) -> tuple[Any, ...]:
        """The same for all copies of an environment, and new when a notebook defines its class again."""
        codes = [getattr(inspect.unwrap(type(layer).step), "__code__", None) for layer in self.layers]
        return name_of(self.layers), *(type(layer).__qualname__ for layer in self.layers), *codes, *map(id, codes)
