"""An exception that the environment raises inside a guard."""

from __future__ import annotations

import contextlib

from .._adapters.call import Call
from .._crashes import explain_crash
from .._crashes.scene import Scene
from .._errors import GuardError, add_cause, add_note, noted_cause
from .._finding import CALL, Finding
from .._message import describe
from .._rules.action_masks import ActionMasks
from .._rules.call_order import crashed_after_close
from .._stack.layers import first_own
from .._stack.old_api import explain_old_api
from .._text import show_exception
from .reporter import Reporter, notify_listeners
from .workers import Workers

__tracebackhide__ = True

_NOTE = "envguard: raised in"
_REPLAY = "envguard: replay"


def explain_exception(
    error: Exception, call: Call, reporter: Reporter, workers: Workers | None, masks: ActionMasks
) -> None:
    """Raise a GuardError in place of it where its cause is a broken rule. Otherwise add notes to it."""
    if workers and (relayed := workers.relay(error)) is not None:
        reporter.raise_error(relayed, None)
    if isinstance(error, GuardError | Warning):
        return
    finding, is_closed = None, reporter.context.episode.closed
    with contextlib.suppress(Exception):
        died = workers.explain(error) if workers and not is_closed else None
        finding = died or explain_old_api(error, reporter.layers)
    if finding := finding or (crashed_after_close(error) if is_closed else None):
        reporter.report(finding, call, error)
    with contextlib.suppress(Exception):
        _note_place(error, call, reporter)
    cause = None
    with contextlib.suppress(Exception):
        verdict = masks.verdict_on(call.action, reporter.asked_mask)
        reporter.skipped_mask = not masks.masks and callable(first_own(reporter.layers, "action_masks"))
        cause = explain_crash(Scene(error, [reporter.seen()], call, verdict, masks.allowing(call.action)))
    if reporter.collect:
        reporter.failure = call, cause
        return
    with contextlib.suppress(Exception):
        if cause and reporter.levels.of(cause.code) and not noted_cause(error):
            add_cause(error, violation := describe(cause, "warning", reporter.place(call)))
            notify_listeners(violation)
        if reporter.options.save_to and not any(note.startswith(_REPLAY) for note in getattr(error, "__notes__", ())):
            _note_saving(error, call, reporter)
    notify_listeners(error)


def _note_place(error: Exception, call: Call, reporter: Reporter) -> None:
    if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
        place = reporter.place(call)
        step = f", step {place.step}" if call.name == "step" else ""
        where = f"at episode {place.episode or 1}{step}, {', '.join(place.context)}"
        if reporter.context.adapter.size is not None:  # it has no one episode
            where = f"of a vector environment{step}, {', '.join(place.context)}"
            where += "; if the cause is not clear, put envguard.wrap around each sub-environment"
        add_note(error, f"{_NOTE} {call.name}() {where}")


def _note_saving(error: Exception, call: Call, reporter: Reporter) -> None:
    raised = show_exception(error)
    finding = Finding("crash.exception", f"{CALL} raised {raised}", actual=raised, expected=reporter.mask_record())
    saved = reporter.with_episode(GuardError(describe(finding, "error", reporter.place(call))), call)
    add_note(error, f"{_REPLAY}{saved.violation.message.partition('  replay  ')[2].partition(chr(10))[0]}")
