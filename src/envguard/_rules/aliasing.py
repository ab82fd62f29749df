"""Values that the environment changes in place while the caller holds them.

A part of an observation that owns its memory, and that nothing but the result refers to, is out of the environment's
reach. Only the other parts are copied before the next call and compared after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from sys import getrefcount
from typing import Any

from numpy import ndarray

from .._frozen import bytes_differ, freeze, has_changed, thaw
from .._spaces.model import child_key
from .._text import show
from .._violation import CALL, Finding

Part = tuple[tuple[Any, ...], Any]  # the keys that lead to it, and the object

# The container's reference, and that of getrefcount's own argument.
ALONE = 2
_CONTAINERS = (dict, list, tuple)
_DEEPEST = 6


def reachable(holder: Any, key: Any) -> tuple[Part, ...]:
    """The parts of `holder[key]` that something else refers to. Call it before binding them to any name."""
    shared = getrefcount(holder[key]) > ALONE
    value = holder[key]
    if type(value) is ndarray:
        return (((), value),) if shared or (value.base is not None and _borrows_memory(value)) else ()
    if not isinstance(value, _CONTAINERS):
        return ()
    return (((), value),) if shared else _reachable_inside(value, _DEEPEST)


def _reachable_inside(holder: Any, depth: int) -> tuple[Part, ...]:
    """For a container that only its own holder refers to."""
    parts: list[Part] = []
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        shared = getrefcount(holder[key]) > ALONE
        value = holder[key]
        if type(value) is ndarray:
            if shared or (value.base is not None and _borrows_memory(value)):
                parts.append(((key,), value))
        elif isinstance(value, _CONTAINERS):
            if shared:
                parts.append(((key,), value))
            elif depth:
                parts += [((key, *keys), part) for keys, part in _reachable_inside(value, depth - 1)]
    return tuple(parts)


def _borrows_memory(view: Any) -> bool:
    return type(view.base) is not ndarray or view.base.base is not None or getrefcount(view.base) > ALONE


def reachable_by_agent(result: Any) -> tuple[Part, ...]:
    """For a result whose first value has the observations by agent. That dict itself may be used again."""
    shared = getrefcount(result[0]) > ALONE
    if not isinstance(result[0], dict):
        return ()
    if shared:
        return tuple(((agent,), value) for agent, value in result[0].items() if isinstance(value, ndarray | dict))
    return _reachable_inside(result[0], _DEEPEST)


def snapshot(parts: tuple[Part, ...]) -> list[Any]:
    return [value.tobytes() if type(value) is ndarray else freeze(value) for _, value in parts]


def first_overwritten(parts: tuple[Part, ...], before: list[Any]) -> tuple[Any, ...] | None:
    for (keys, value), old in zip(parts, before):  # noqa: B905 (strict is slower)
        if bytes_differ(value, old) if type(value) is ndarray else has_changed(value, old):
            return keys
    return None


def overwritten(keys: tuple[Any, ...], by_agent: bool) -> Finding:
    agent, keys = (keys[0], keys[1:]) if by_agent else (None, keys)
    path = "observation" + "".join(child_key("", key) for key in keys)
    text = f"{CALL} overwrote the {path} that was returned before it, so whoever kept that one now has wrong values"
    cause = "the environment returns its own buffer, and then changes it in place"
    return Finding("obs.overwritten", text, path, cause=cause, agent=agent)


def judge_action_kept(action: Any, before: Any) -> Iterator[Finding]:
    if has_changed(action, before):
        was = thaw(before)
        change = "" if was is None else f", from {show(was)} to {show(action)}"
        text = f"{CALL} changed the caller's action in place{change}"
        yield Finding("action.mutated", text, "action", show(was), show(action))
