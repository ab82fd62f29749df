"""Which codes are errors, which are warnings and which are off."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypedDict

from ._codes import CODES, FAMILIES, family_of, unknown_code
from ._finding import Level
from ._old_pickles import stand_in
from ._text import show_typed

Muted = stand_in("Muted")  # the pickles of 0.1.0 look for it here

Entries = str | Iterable[str]


class LevelOptions(TypedDict, total=False):
    strict: bool
    select: Entries | None
    ignore: Entries
    warn: Entries
    error: Entries


@dataclass(frozen=True)
class Levels:
    """The user's `strict`, `select`, `ignore`, `warn` and `error`, validated."""

    strict: bool = False
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    warn: tuple[str, ...] = ()
    error: tuple[str, ...] = ()

    @classmethod
    def parse(cls, **options: Any) -> Levels:
        if unknown := options.keys() - LevelOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        strict, select = options.get("strict", False), options.get("select")
        if strict not in (True, False):
            raise TypeError(f"strict must be True or False, not {show_typed(strict)}")
        ignore, warn, error = (_entries(name, options.get(name) or ()) for name in ("ignore", "warn", "error"))
        listed = [*ignore, *warn, *error]
        for entry in listed:
            if listed.count(entry) > 1:
                raise ValueError(f"{entry!r} is in more than one of ignore, warn and error; keep it in one")
        return cls(bool(strict), None if select is None else _entries("select", select), ignore, warn, error)

    def as_options(self) -> dict[str, Any]:
        """What differs from the defaults, as JSON-ready keyword arguments."""
        options: dict[str, Any] = {"strict": True} if self.strict else {}
        if self.select is not None:
            options["select"] = list(self.select)
        return options | {name: list(vars(self)[name]) for name in ("ignore", "warn", "error") if vars(self)[name]}

    def of(self, code: str, default: Level | None = None) -> Level | None:
        """The code's level, or None where it is off. The most specific entry wins."""
        if not self._is_on(code):
            return None
        for name in _names(code):
            if name in self.warn or name in self.error:
                return "warning" if name in self.warn else "error"
        return "error" if self.strict else default or CODES[code].level

    def _is_on(self, code: str) -> bool:
        for name in _names(code):
            if name in self.ignore:
                return False
            if name in (self.select or ()) or (name != "all" and name in self.warn + self.error):
                return True
        return self.select is None

    def lists(self, code: str) -> bool:
        return any(name in self.ignore + self.warn + self.error for name in _names(code))

    def within(self, families: Collection[str]) -> Levels:
        """The same levels for these families, and everything else off."""
        on = {code: level for code in CODES if family_of(code) in families and (level := self.of(code))}
        return Levels(
            select=tuple(on),
            ignore=tuple(code for code in CODES if family_of(code) in families and self.lists(code) and code not in on),
            warn=tuple(code for code in on if on[code] == "warning" and self.lists(code)),
            error=tuple(code for code in on if on[code] == "error" != CODES[code].level),
        )


@lru_cache(64)
def level_table(own: Levels, inner: tuple[Levels, ...]) -> dict[str, Level | None]:
    """Every code's level. What guards further in were told to allow stays allowed, unless it is listed here."""
    table = {code: own.of(code) for code in CODES}
    for levels in inner:
        for code, level in table.items():
            if level and levels.lists(code) and not own.lists(code) and levels.of(code) != "error":
                table[code] = levels.of(code)
    return table


def _names(code: str) -> tuple[str, str, str]:
    return code, family_of(code), "all"


def _entries(argument: str, given: Any) -> tuple[str, ...]:
    entries = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for entry in entries:
        if not isinstance(entry, str):
            raise TypeError(f'{argument} takes codes or families such as "obs.bounds", not {show_typed(entry)}')
        if entry not in CODES and entry not in FAMILIES and entry != "all":
            raise unknown_code(entry)
    return tuple(dict.fromkeys(entries))


def override() -> str:
    """The ENVGUARD variable: "off", "warn", "strict", or "" where it is not set."""
    mode = os.environ.get("ENVGUARD", "").strip().lower()
    if mode not in ("", "off", "warn", "strict"):
        raise ValueError(f"the variable ENVGUARD is {mode!r}; set it to off, warn or strict, or unset it")
    return mode


def overridden(table: dict[str, Level | None]) -> dict[str, Level | None]:
    forced: dict[str, Level | None] = {"off": None, "warn": "warning", "strict": "error"}
    mode = override()
    return {code: level and forced[mode] for code, level in table.items()} if mode else table
