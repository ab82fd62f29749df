"""The layout of a message: a headline, then labelled lines."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._codes import CODES
from ._finding import CALL, Finding, Level
from ._text import clip, key_parts, show
from ._violation import ALLOW, FLAG_ALLOW, Violation

_MOST_LINES = 12
_MOST_BYTES = 1900

_FLAGS = {
    "pass some as actions=[...]": "pass each with --action",
    "pass steps= ": "pass --steps ",
    "pass tolerance=": "pass --tolerance ",
    "pass padded_agents=True": "pass --padded-agents",
}


@dataclass(frozen=True)
class Place:
    """When and where something was found."""

    call: str | None = None
    episode: int | None = None
    step: int | None = None
    context: tuple[str, ...] = ()  # the end of the "at" line, such as the action and the environment's name


def describe(finding: Finding, level: Level, place: Place, allow: str = ALLOW) -> Violation:
    entry = CODES[finding.code]
    lines = [
        ("at", _when(place)),
        ("fault", finding.fault or entry.fault),
        ("cause", finding.cause),
        ("suspect", finding.suspect),
        *finding.details,
        ("effect", entry.effect),
        ("fix", finding.fix or entry.remedy),
        ("allow", None if finding.code.startswith("crash.") else allow.format(_entry_for(finding, level))),
    ]
    return Violation(
        code=finding.code,
        level=level,
        message=_compose(f"[{finding.code}] {_headline(finding, place)}", [line for line in lines if line[1]]),
        call=place.call,
        episode=place.episode,
        step=place.step,
        agent=_plain(finding.agent),
        env_index=finding.env_index,
        path=finding.path,
        expected=finding.expected,
        actual=finding.actual,
        suspect=finding.suspect,
    )


def with_flags(text: str) -> str:
    """For the command line, where advice must name a flag and not a keyword."""
    for keyword, flag in _FLAGS.items():
        text = text.replace(keyword, flag)
    return re.sub(
        r'(?m)^(  allow +.*?)ignore=\["([^"\s]+)"\]', lambda found: found[1] + FLAG_ALLOW.format(found[2]), text
    )


def with_line(message: str, label: str, text: str) -> str:
    """The message with one more labelled line, before the fix, in place of any line with that label."""
    headline, *rest = message.split("\n")
    lines = [(line[2:11].strip(), line[11:]) for line in rest]
    lines = [line for line in lines if line[0] != label]
    lines.insert(next((index for index, line in enumerate(lines) if line[0] == "fix"), len(lines)), (label, text))
    return _compose(headline, lines)


def _entry_for(finding: Finding, level: Level) -> str:
    """A warning about one key of a Dict can be allowed for that key alone."""
    key = ".".join(key_parts(finding.key)) if level != "error" and finding.key.startswith("['") else ""
    return f"{finding.code}:{key}" if re.fullmatch(r"[\w.-]+", key) else finding.code


def _headline(finding: Finding, place: Place) -> str:
    whose = "" if finding.agent is None else f"agent {show(finding.agent)}: "
    if not finding.text.startswith(CALL):
        return finding.text if show(finding.agent) in finding.text else whose + finding.text
    where = "" if finding.env_index is None else f"sub-environment {finding.env_index}: "
    return f"{where}{whose}{place.call}(){finding.text.removeprefix(CALL)}"


def _when(place: Place) -> str:
    episode = [f"episode {place.episode}"] if place.episode else []
    step = [f"step {place.step}"] if place.step else []
    return ", ".join([*episode, *step, *place.context])


def _compose(headline: str, lines: list[Any]) -> str:
    if len(lines) >= _MOST_LINES:
        lines = [*lines[: _MOST_LINES - 3], *lines[-2:]]
    width = 600
    while True:
        message = "\n".join([clip(headline, width), *(f"  {label:<8} {clip(text, width)}" for label, text in lines)])
        if len(message.encode()) <= _MOST_BYTES:
            return message
        width -= 50


def _plain(agent: Any) -> Any:
    """An agent's id as data that any process can unpickle."""
    if agent is None or type(agent) in (str, int, bool):
        return agent
    if type(agent) is tuple and all(type(part) in (str, int) for part in agent):
        return agent
    return agent.item() if isinstance(agent, np.integer | np.str_) else show(agent)
