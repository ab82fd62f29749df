"""The order of reset, step and close."""

from __future__ import annotations

from collections.abc import Iterator

from .._text import show_exception
from .._violation import CALL, Finding


class Order:
    __slots__ = ("closed", "ending", "started", "steps_since_close")

    def __init__(self) -> None:
        self.started = False
        self.ending: str | None = None  # how the episode ended, if it has
        self.closed = False
        self.steps_since_close = 0

    @property
    def running(self) -> bool:
        return self.started and self.ending is None

    def start(self) -> None:
        self.started, self.ending = True, None

    def end(self, terminated: bool, step: int) -> None:
        self.ending = f"the episode {'terminated' if terminated else 'was truncated'} at step {step}"

    def close(self) -> None:
        self.closed, self.steps_since_close = True, 0

    def count_step(self) -> None:
        """Once an environment has survived a step, its close() is not to blame for a later crash."""
        self.steps_since_close += 1
        self.closed = self.closed and self.steps_since_close < 2

    def judge_use(self) -> Iterator[Finding]:
        if self.closed:
            yield Finding("order.after_close", f"{CALL} was called after close()")

    def judge_step(self) -> Iterator[Finding]:
        yield from self.judge_use()
        if not self.started:
            cause = "if the environment was reset before it was wrapped, the guard could not see that: wrap it first"
            yield Finding("order.step_before_reset", f"{CALL} was called before reset()", cause=cause)
        elif self.ending:
            yield step_after_done(self.ending)


def step_after_done(ending: str, env_index: int | None = None) -> Finding:
    cause = "the loop may watch only terminated, and not truncated" if "truncated" in ending else None
    text = f"{CALL} was called after {ending}, with no reset() in between"
    return Finding("order.step_after_done", text, cause=cause, env_index=env_index)


def crashed_after_close(error: Exception) -> Finding:
    return Finding("order.closed", f"{CALL} was called after close(), and raised {show_exception(error)}")
