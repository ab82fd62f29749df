"""Codes for a trainer's settings and its policy."""

from .entry import Code

CODES: dict[str, Code] = {}
