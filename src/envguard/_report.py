"""The result of a `check*` call, and the collector that builds it."""

from __future__ import annotations

import copy
import dataclasses
import json
import os
from dataclasses import dataclass, field
from typing import Any

from ._errors import GuardError, SavableEpisode, error_with
from ._files import check_report_path, write_whole
from ._finding import Finding, Level
from ._levels import Levels
from ._message import Place, describe, with_line
from ._summary import page
from ._summary.table import table
from ._text import count
from ._violation import Violation
from ._warn import warn

__tracebackhide__ = True

_MOST_TABLES = 4


@dataclass(frozen=True, repr=False)
class Report:
    """What was found, what was checked, what was not and why, and what was seen of the environments."""

    __module__ = "envguard"

    title: str
    violations: tuple[Violation, ...] = ()
    checked: tuple[str, ...] = ()
    not_checked: dict[str, str] = field(default_factory=dict)
    _episodes: tuple[SavableEpisode | str, ...] = field(default=(), compare=False)
    notes: tuple[Violation, ...] = ()
    _seen: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    _gap: str = field(default="", compare=False)  # why it must not read as a pass, although nothing may be wrong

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
            "notes": [dataclasses.asdict(note) for note in self.notes],
            "checked": list(self.checked),
            "not_checked": dict(self.not_checked),
            "seen": copy.deepcopy(list(self._seen)),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as a page with plots (.html) or as `to_dict()` (.json). A failed write leaves the old file whole."""
        is_page = check_report_path(path)
        write_whole(path, page.document(self.to_dict(), self._verdict()) if is_page else self._json())

    def _json(self) -> str:
        return json.dumps(self.to_dict(), indent=1) + "\n"

    def _repr_html_(self) -> str:
        return page.fragment(self.to_dict(), self._verdict())

    def _verdict(self) -> str:
        errors = sum(violation.level == "error" for violation in self.violations)
        tally = f"{count(errors, 'error')}, {count(len(self.violations) - errors, 'warning')}"
        verdict = "nothing wrong found" if self.checked or not self.not_checked else "nothing was checked"
        if self._gap:
            return f"{tally}, and {self._gap}" if self.violations else self._gap
        return (tally if self.violations else verdict) + (f", {count(len(self.notes), 'note')}" if self.notes else "")

    def __repr__(self) -> str:
        lines = [f"{self.title}: {self._verdict()}"]
        lines += [f"  checked      {what}" for what in self.checked]
        by_reason: dict[str, list[str]] = {}
        for what, why in self.not_checked.items():
            by_reason.setdefault(why, []).append(what)
        lines += [f"  not checked  {'; '.join(whats)}: {why}" for why, whats in by_reason.items()]
        lines += [f"\n{table(seen)}" for seen in self._seen[:_MOST_TABLES]]
        lines += [f"\n{violation.level} {violation.message}" for violation in (*self.violations, *self.notes)]
        return "\n".join(lines)


def joined(reports: list[Report], title: str) -> Report:
    """Each finding names its environment, and each other line is given the title of its report."""
    if len(reports) == 1:
        return reports[0]
    parts: Any = {
        name: tuple(item for report in reports for item in getattr(report, name))
        for name in ("violations", "_episodes", "notes", "_seen")
    }
    checked = tuple(f"{report.title}: {what}" for report in reports for what in report.checked)
    not_checked = {f"{report.title}: {what}": why for report in reports for what, why in report.not_checked.items()}
    return Report(title, checked=checked, not_checked=not_checked, **parts)


class Inspection:
    """Collects the findings of one `check*` call at the user's levels."""

    def __init__(self, title: str, levels: Levels) -> None:
        self.title = title
        self.levels = levels
        self.checked: list[str] = []
        self.not_checked: dict[str, str] = {}
        self.seen: tuple[dict[str, Any], ...] = ()
        self.gap = ""
        self._found: list[GuardError] = []

    def add(
        self,
        finding: Finding,
        place: Place | None = None,
        cause: BaseException | None = None,
        default: Level | None = None,
    ) -> None:
        """`cause` is shown above the error if this finding is the one that is raised."""
        if level := self.levels.of(finding.code, default or finding.level, finding.key):
            found = GuardError(describe(finding, level, place or Place()))
            found.__cause__ = cause
            self.adopt(found)

    def adopt(self, found: GuardError) -> None:
        """Take over what a guard found, at the level of its violation."""
        self._found.append(found)

    def has(self, *codes: str) -> bool:
        return any(found.code in codes for found in self._found)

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
            tuple(each.violation for each in self._found if each.violation.level == "note"),
            self.seen,
            self.gap,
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
        found = [each for each in self._found if each.violation.level != "note"]
        return sorted(found, key=lambda found: found.violation.level != "error")
