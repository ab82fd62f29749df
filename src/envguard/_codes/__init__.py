"""The catalogue of violation codes. It feeds messages, `envguard explain` and docs/codes.md.

Codes are stable for good, and a code added after a release starts as a warning.
"""

from __future__ import annotations

import difflib

from . import agents, audit, steps, training, values, workers
from .entry import Code, Level

__all__ = ["CODES", "FAMILIES", "Code", "Level", "family_of", "unknown_code"]

CODES: dict[str, Code] = values.CODES | steps.CODES | agents.CODES | workers.CODES | training.CODES | audit.CODES


def family_of(code: str) -> str:
    return code.partition(".")[0]


FAMILIES = tuple(dict.fromkeys(map(family_of, CODES)))


def unknown_code(name: str) -> ValueError:
    nearest = difflib.get_close_matches(name.lower(), [*CODES, *FAMILIES, "all"], n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return ValueError(f"{name!r} is no envguard code or family.{hint} `envguard explain` lists them all.")
