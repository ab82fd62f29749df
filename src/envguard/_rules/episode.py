"""The length of an episode."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._levels import Muted
from .._text import count
from .._violation import CALL, Finding

UNLIMITED = sys.maxsize


class Limit(NamedTuple):
    steps: int
    source: str
    binding: bool = True  # otherwise it is a guess from an attribute's name

    @property
    def code(self) -> str:
        return "episode.too_long" if self.binding else "episode.overrun"


def tightest(limits: Iterable[Limit], muted: Muted) -> int:
    """The number of steps up to which there is nothing to say."""
    steps = UNLIMITED
    for limit in limits:
        if limit.steps < steps and not muted(limit.code):
            steps = limit.steps
    return steps


def judge_length(limits: Iterable[Limit], taken: int, rate: str) -> Iterator[Finding]:
    """For a step that follows `taken` others in an episode that has not ended."""
    for limit in limits:
        if taken >= limit.steps:
            yield Finding(
                limit.code,
                f"{CALL} would be step {taken + 1} of this episode, but {limit.source} is {limit.steps}",
                expected=f"at most {limit.steps} steps",
                actual=f"{taken + 1} steps",
                details=(("rate", rate),),
            )
            return


def step_rate(steps: int, since: float) -> str:
    seconds = max(time.perf_counter() - since, 1e-9)
    rate = steps / seconds
    speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    taken = f"{count(steps, 'step')} in {seconds:,.3f} s"
    return f"{speed} steps a second ({taken}); if the limit stands for a time, check the rate that it assumes"
