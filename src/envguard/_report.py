"""The result of a `check*` call, and the collector that builds it."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass, field
from typing import Any

from ._errors import GuardError, SavableEpisode, error_with
from ._finding import Finding, Level
from ._levels import Levels
from ._message import Place, describe, with_line
from ._text import count
from ._violation import Violation
from ._warn import warn

__tracebackhide__ = True


@dataclass(frozen=True, repr=False)
class Report:
    """What a `check*` call found, what it checked, and what it did not check, with the reason for each."""

    __module__ = "envguard"

    title: str
    violations: tuple[Violation, ...] = ()
    checked: tuple[str, ...] = ()
    not_checked: dict[str, str] = field(default_factory=dict)
    _episodes: tuple[SavableEpisode | str, ...] = field(default=(), compare=False)

    @property
    def errors(self) -> tuple[GuardError, ...]:
        """A GuardError for each violation at error level, to give to `replay` or to save."""
        pairs = zip(self.violations, self._episodes, strict=False)
        return tuple(error_with(violation, episode) for violation, episode in pairs if violation.level == "error")

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON-ready data."""
        return {
            "title": self.title,
            "violations": [dataclasses.asdict(violation) for violation in self.violations],
            "checked": list(self.checked),
            "not_checked": dict(self.not_checked),
        }

    def __repr__(self) -> str:
        errors = sum(violation.level == "error" for violation in self.violations)
        tally = f"{count(errors, 'error')}, {count(len(self.violations) - errors, 'warning')}"
        verdict = "nothing wrong found" if self.checked or not self.not_checked else "nothing was checked"
        lines = [f"{self.title}: {tally if self.violations else verdict}"]
        lines += [f"  checked      {what}" for what in self.checked]
        lines += [f"  not checked  {what}: {why}" for what, why in self.not_checked.items()]
        lines += [f"\n{violation.level} {violation.message}" for violation in self.violations]
        return "\n".join(lines)


class Inspection:
    """Collects the findings of one `check*` call at the user's levels."""

    def __init__(self, title: str, levels: Levels) -> None:
        self.title = title
        self.levels = levels
        self.checked: list[str] = []
        self.not_checked: dict[str, str] = {}
        self._found: list[GuardError] = []

    def add(
        self,
        finding: Finding,
        place: Place | None = None,
        cause: BaseException | None = None,
        default: Level | None = None,
    ) -> None:
        """`cause` is shown above the error if this finding is the one that is raised."""
        if level := self.levels.of(finding.code, default):
            found = GuardError(describe(finding, level, place or Place()))
            found.__cause__ = cause
            self.adopt(found)

    def adopt(self, found: GuardError) -> None:
        """Take over what a guard found, at the level of its violation."""
        self._found.append(found)

    def put_first(self, found: list[GuardError]) -> None:
        self._found[:0] = found

    def merge(self, other: Inspection, same: dict[str, str]) -> None:
        """Add another check's results, less the codes that this one has, under that name or the `same` one."""
        codes = {found.code for found in self._found}
        self._found += [found for found in other._found if same.get(found.code, found.code) not in codes]
        self.checked += other.checked
        self.not_checked |= other.not_checked

    def report(self) -> Report:
        found = self._errors_first()
        return Report(
            self.title,
            tuple(each.violation for each in found),
            tuple(self.checked),
            dict(self.not_checked),
            tuple(each._episode for each in found),
        )

    def conclude(self) -> Report:
        """Give the warnings, then raise the first error or return the report."""
        report = self.report()
        for violation in report.violations:
            if violation.level == "warning":
                warn(violation)
        if not report.errors:
            return report
        first = self._errors_first()[0]
        violation = first.violation
        if others := [other.code for other in report.violations[1:]]:
            also = f"{count(len(others), 'more finding')} in error.report: {', '.join(dict.fromkeys(others))}"
            violation = dataclasses.replace(violation, message=with_line(violation.message, "also", also))
        error = error_with(violation, first._episode)
        error.report = report
        if "PYTEST_CURRENT_TEST" in os.environ and hasattr(error, "add_note"):  # there nobody can look at the report
            for other in report.violations[1:]:
                error.add_note(f"\n{other.level} {other.message}")
        raise error from first.__cause__

    def _errors_first(self) -> list[GuardError]:
        return sorted(self._found, key=lambda found: found.violation.level != "error")
