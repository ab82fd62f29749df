"""The shape of one catalogue entry."""

from __future__ import annotations

from typing import Literal, NamedTuple

Level = Literal["error", "warning"]

ENVIRONMENT = "the environment"
CALLER = "the caller"
SETUP = "the set-up"


class Code(NamedTuple):
    level: Level
    fault: str
    meaning: str
    remedy: str


def error(fault: str, meaning: str, remedy: str) -> Code:
    return Code("error", fault, meaning, remedy)


def warning(fault: str, meaning: str, remedy: str) -> Code:
    return Code("warning", fault, meaning, remedy)
