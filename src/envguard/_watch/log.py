"""What one process has seen, and the folder in which workers leave theirs for the parent."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import time
import uuid
from typing import Any

from .._violation import Violation

_MOST_FINDINGS = 200
_SECONDS_BETWEEN_WRITES = 1


@dataclasses.dataclass
class Tally:
    is_vector: bool
    instances: int = 0
    episodes: int = 0
    steps: int = 0


class Log:
    def __init__(self, folder: str | None = None) -> None:
        """With a folder, it is the log of a worker."""
        self.path = folder and os.path.join(folder, f"{os.getpid()}-{uuid.uuid4().hex}.json")
        self.pid = os.getpid()
        self.tallies: dict[str, Tally] = {}
        self.violations: list[Violation] = []
        self.failure: dict[str, Any] | None = None  # the last exception of a worker
        self._written = 0.0

    def tally(self, name: str, is_vector: bool) -> Tally:
        tally = self.tallies.setdefault(name, Tally(is_vector))
        tally.instances += 1
        return tally

    def add(self, violation: Violation) -> None:
        is_known = any(_identity(violation) == _identity(other) for other in self.violations)
        if not is_known and len(self.violations) < _MOST_FINDINGS:
            self.violations.append(violation)

    def merge(self, other: Log) -> None:
        for name, more in other.tallies.items():
            tally = self.tallies.setdefault(name, Tally(more.is_vector))
            for count in ("instances", "episodes", "steps"):
                setattr(tally, count, getattr(tally, count) + getattr(more, count))
        for violation in other.violations:
            self.add(violation)

    def write(self, now: bool = True) -> None:
        if not self.path or not (self.tallies or self.failure):
            return
        if now or time.monotonic() > self._written + _SECONDS_BETWEEN_WRITES:
            self._written = time.monotonic()
            tallies = {name: vars(tally) for name, tally in self.tallies.items()}
            data = {
                "pid": self.pid,
                "tallies": tallies,
                "violations": [*map(vars, self.violations)],
                "failure": self.failure,
            }
            with contextlib.suppress(OSError):  # the folder is on another machine, or the parent has ended
                with open(f"{self.path}.part", "w", encoding="utf-8") as stream:
                    json.dump(data, stream)
                os.replace(f"{self.path}.part", self.path)


def read_logs(folder: str) -> list[Log]:
    logs = []
    with contextlib.suppress(OSError):
        for name in sorted(name for name in os.listdir(folder) if name.endswith(".json")):
            with open(os.path.join(folder, name), encoding="utf-8") as stream:
                data, log = json.load(stream), Log()
            log.pid, log.failure = data["pid"], data["failure"]
            log.tallies = {name: Tally(**tally) for name, tally in data["tallies"].items()}
            log.violations = [Violation(**violation) for violation in data["violations"]]
            logs.append(log)
    return logs


def _identity(violation: Violation) -> tuple[Any, ...]:
    """The same for every element, step and worker that shows one fault."""
    return violation.code, violation.level, (violation.path or "").rstrip("[], 0123456789")
