"""Action masks, in an observation or an info, for Discrete and MultiDiscrete actions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._spaces.arrays import as_array
from .._spaces.model import Array, Node
from .._spaces.tensors import dtype_kind, first_true, library_of
from .._text import show, show_all
from .._violation import RETURNED, WAS_GIVEN, Finding

MASK = "action_mask"


def holder_of(observation: Any, info: Any) -> tuple[str, Any] | None:
    """The path and the value of the mask, if there is one."""
    for name, holder in (("observation", observation), ("info", info)):
        if isinstance(holder, dict) and (mask := holder.get(MASK)) is not None:
            return f"{name}[{MASK!r}]", mask
    return None


class Mask:
    """The mask that holds for one agent's next action. `parts` has one byte a choice, for each axis of the action."""

    __slots__ = ("parts", "path", "size", "sizes", "starts")

    def __init__(self, path: str, flat: bytes, node: Array) -> None:
        self.path, self.size = path, len(flat)
        if node.shape:
            self.starts = np.broadcast_to(node.low, node.shape).tolist()
            self.sizes = (np.broadcast_to(node.high, node.shape) - node.low + 1).tolist()
        else:
            self.starts, self.sizes = [int(node.low)], [int(node.high) - int(node.low) + 1]
        self.parts: list[bytes] = []
        if self.size == sum(self.sizes):
            for size in self.sizes:
                self.parts.append(flat[:size])
                flat = flat[size:]

    @classmethod
    def find(cls, observation: Any, info: Any, action: Node) -> Mask | None:
        """Masks for other spaces, and of other forms, follow no one convention and are left alone."""
        if not isinstance(action, Array) or action.kind not in ("Discrete", "MultiDiscrete") or len(action.shape) > 1:
            return None
        held = holder_of(observation, info)
        flat = held and _flat(held[1])
        return None if held is None or flat is None else cls(held[0], flat, action)

    def judge(self, must_act: bool, empty_code: str = "mask.empty") -> Iterator[Finding]:
        if not self.parts:
            yield _wrong_length(self.path, self.size, sum(self.sizes))
        elif must_act and not all(1 in part for part in self.parts):
            yield _empty(empty_code, self.path)

    def judge_action(self, action: Any) -> Iterator[Finding]:
        """For an action that is in its space."""
        choices = as_array(action).reshape(-1).tolist()
        for choice, start, part in zip(choices, self.starts, self.parts, strict=False):
            if 1 in part and not part[int(choice) - start]:
                yield _ruled_out(show(action), self.path, [start + index for index, on in enumerate(part) if on])
                return


def _flat(mask: Any, depth: int = 0) -> bytes | None:
    if type(mask) is np.ndarray:
        return mask.astype(bool).tobytes() if mask.dtype.kind in "biuf" and not _is_logits(mask) else None
    if library_of(mask):
        return bytes((mask != 0).reshape(-1).tolist())
    if not isinstance(mask, list | tuple) or depth > 1:
        return None
    if all(isinstance(entry, int | float | np.number | np.bool_) for entry in mask):
        return _flat(np.array(mask))
    parts = [_flat(part, depth + 1) for part in mask]
    return None if None in parts else b"".join(parts)  # type: ignore[arg-type]


def _is_logits(mask: Any) -> bool:
    return bool(mask.dtype.kind == "f" and (mask < 0).any())


class BatchMask:
    """The masks of a vector environment with Discrete actions, one row a sub-environment."""

    def __init__(self, path: str, rows: Any, action: Array) -> None:
        self.path, self.allowed = path, rows != 0
        self.start, self.size = int(action.low), int(action.high) - int(action.low) + 1

    @classmethod
    def find(cls, observations: Any, infos: Any, actions: Node) -> BatchMask | None:
        held = holder_of(observations, infos)
        if held is None or not isinstance(actions, Array) or actions.kind != "Discrete" or actions.high.ndim:
            return None
        path, rows = held
        if type(rows) is not np.ndarray or rows.ndim != 2 or len(rows) != actions.shape[0]:
            return None
        return None if dtype_kind(rows) not in "biuf" or _is_logits(rows) else cls(path, rows, actions)

    def judge(self, must_act: Any) -> Iterator[Finding]:
        if self.allowed.shape[1] != self.size:
            yield _wrong_length(self.path, self.allowed.shape[1], self.size)
        elif index := first_true(must_act & ~self.allowed.any(axis=1)):
            yield _empty("mask.empty", self.path, index[0])

    def judge_actions(self, actions: Any, acting: Any) -> Iterator[Finding]:
        if self.allowed.shape[1] != self.size or library_of(actions):
            return
        choices = np.asarray(actions).astype(np.int64)
        chosen = self.allowed[np.arange(len(choices)), choices - self.start]
        if index := first_true(acting & ~chosen & self.allowed.any(axis=1)):
            legal = (self.start + np.flatnonzero(self.allowed[index])).tolist()
            yield _ruled_out(show(choices[index]), self.path, legal, index[0])


def _wrong_length(path: str, size: int, wanted: int) -> Finding:
    text = f"{RETURNED} {path} of length {size}, but action_space has {wanted} choices"
    cause = "it may list the legal actions, where a 0 or 1 for every action is needed" if size < wanted else None
    return Finding("mask.length", text, path, str(wanted), str(size), cause)


def _empty(code: str, path: str, env_index: int | None = None) -> Finding:
    text = f"{RETURNED} {path} with no legal action, but the episode goes on"
    return Finding(code, text, path, "at least one legal action", "none", env_index=env_index)


def _ruled_out(action: str, path: str, legal: list[int], env_index: int | None = None) -> Finding:
    text = f"{WAS_GIVEN} action = {action}, which {path} rules out; it allows {show_all(legal)}"
    return Finding("action.masked", text, "action", show_all(legal), action, env_index=env_index)
