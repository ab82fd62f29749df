"""The user's own invariants."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from .._text import clip, show_typed, type_name
from .._violation import Finding


@dataclass(frozen=True)
class Transition:
    """One step as the interface gives it: dicts for Parallel, batches for a vector, one `agent`'s for AEC."""

    __module__ = "envguard"

    action: Any
    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Any
    episode: Any
    step: Any
    agent: Any = None


Rule = Callable[[Transition], str | None]


def broken_rules(rules: Iterable[Rule], transition: Transition) -> list[Finding]:
    findings = []
    for position, rule in enumerate(rules):
        message = rule(transition)
        if message is None:
            continue
        name = getattr(rule, "__name__", type_name(rule))
        if not isinstance(message, str):
            raise TypeError(f"the rule {name} returned {show_typed(message)}; a rule returns None or a message")
        text = clip(message, 500)
        findings.append(
            Finding("rule.failed", f"{name}: {text}", actual=text, agent=transition.agent, key=f"{position} {name}")
        )
    return findings
