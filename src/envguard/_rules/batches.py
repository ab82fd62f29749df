"""Rewards, flags and infos of many sub-environments at once, and the ways that they reset."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._spaces.arrays import as_array
from .._spaces.model import child_key
from .._spaces.tensors import beside, dtype_kind, dtype_name, element, first_true, is_array
from .._text import show, show_typed, type_name
from .._violation import RETURNED, Finding
from .outcome import judge_finite_reward, judge_info

NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"

_DEEPEST = 8


def _misfit(code: str, name: str, value: Any, size: int, of: str) -> Finding:
    wanted = f"an array of {of} of shape ({size},)"
    actual = f"shape {tuple(value.shape)} and dtype {dtype_name(value)}" if is_array(value) else show_typed(value)
    column = is_array(value) and tuple(value.shape) == (size, 1)
    cause = "a column broadcasts against the flat arrays of a trainer into a square" if column else None
    text = f"{RETURNED} {name} {'of' if is_array(value) else '='} {actual}, but must return {wanted}"
    return Finding(code, text, name, wanted, actual, cause, f"return {name} as {wanted}", key=name)


def judge_rewards(rewards: Any, size: int, shape: tuple[int, ...] | None) -> Iterator[Finding]:
    shapes = ((size,), (size, *(shape or ())))
    if not is_array(rewards) or dtype_kind(rewards) not in "biuf" or tuple(rewards.shape) not in shapes:
        yield _misfit("reward.type", "rewards", rewards, size, "numbers")
    else:
        yield from judge_finite_reward(rewards, batched=True)


def judge_flags(name: str, flags: Any, size: int) -> Iterator[Finding]:
    if as_flags(flags, size) is None or (dtype_kind(flags) != "b" and ((flags != 0) & (flags != 1)).any()):
        yield _misfit("flag.type", name, flags, size, "bool")
    elif dtype_kind(flags) != "b":
        yield _misfit("flag.int", name, flags, size, "bool")


def as_flags(flags: Any, size: int) -> Any:
    """The flags as booleans, where they are; None if they cannot be read."""
    if not is_array(flags) or tuple(flags.shape) != (size,) or dtype_kind(flags) not in "biuf":
        return None
    flags = as_array(flags)
    return flags if dtype_kind(flags) == "b" else flags != 0


def judge_info_dict(infos: Any, size: int, path: str = "infos", depth: int = 0) -> Iterator[Finding]:
    if not isinstance(infos, dict):
        actual = type_name(infos)
        text = f"{RETURNED} infos of type {actual}, but a vector environment returns one dict of arrays"
        fix = "return {key: array with one element for each sub-environment}; DictInfoToList turns that into a list"
        yield Finding("info.type", text, "infos", "a dict", actual, fix=fix)
        return
    for key, entry in infos.items():
        mask = infos.get(f"_{key}") if type(key) is str else None
        if isinstance(entry, dict) and depth < _DEEPEST:
            if mask is not None:
                yield from judge_info_dict(entry, size, child_key(path, key), depth + 1)
        elif type(mask) is np.ndarray and mask.dtype.kind == "b":
            shape = tuple(entry.shape) if is_array(entry) else (len(entry),) if isinstance(entry, list | tuple) else ()
            if mask.shape != (size,) or shape[:1] != (size,):
                name = child_key(path, key)
                text = f"{RETURNED} {name} of shape {shape} with a mask of shape {mask.shape}, for {size} environments"
                yield Finding("vector.info", text, name, f"length {size}", str(shape), key=name)


def judge_info_list(infos: Any, size: int) -> Iterator[Finding]:
    if not isinstance(infos, list | tuple) or len(infos) != size:
        wanted = f"a list of {size} dicts"
        actual = f"{len(infos)} infos" if isinstance(infos, list | tuple) else show_typed(infos)
        yield Finding("info.type", f"{RETURNED} {actual}, but must return {wanted}", "infos", wanted, actual)
        return
    for index, info in enumerate(infos):
        if not isinstance(info, dict):
            yield from (replace(found, env_index=index) for found in judge_info(info))


def judge_next_step(resetting: Any, rewards: Any, ended: Any) -> Iterator[Finding]:
    """In next-step mode, the step after an ending only resets: no reward, and no flag. `resetting` has indices."""
    after = "on the step after its episode ended, which should only reset it"
    if index := first_true(ended[resetting]):
        yield _breaks(NEXT_STEP, f"a set flag {after}", (int(resetting[index]),))
    elif rewards is not None and (index := first_true(rewards[resetting] != 0)):
        position = (int(resetting[index]),)
        yield _breaks(NEXT_STEP, f"reward {show(element(rewards, position))} {after}", position)


def judge_final_obs(mode: str, infos: Any, ended: Any) -> Iterator[Finding]:
    """`final_obs` belongs to same-step mode, and there to just the sub-environments that ended."""
    marked = infos.get("_final_obs") if isinstance(infos, dict) and "final_obs" in infos else None
    if type(marked) is not np.ndarray or type(ended) is not np.ndarray or marked.shape != ended.shape:
        return
    if mode != SAME_STEP and (index := first_true(marked)):
        yield _breaks(mode, "final_obs, so it resets on the step that ends an episode", index)
    elif mode == SAME_STEP and (index := first_true(marked != ended)):
        yield _breaks(mode, "a final_obs that does not go with its flags", index)


def _breaks(mode: str, what: str, index: tuple[int, ...]) -> Finding:
    text = f"{RETURNED} {what}; the declared autoreset mode is {mode}"
    return Finding("vector.autoreset", text, expected=mode, env_index=index[0])


class Clocks:
    """Episode and step numbers for each sub-environment, kept as the tick at which its episode began.

    The numbers are seldom read, so restarts are noted and booked in bulk.
    """

    def __init__(self, size: int) -> None:
        self._began: Any = np.zeros(size, np.int64)
        self._episodes: Any = np.zeros(size, np.int64)
        self._indices: list[Any] = []
        self._ticks: list[int] = []

    def restart(self, indices: Any, tick: int) -> None:
        self._indices.append(indices)
        self._ticks.append(tick)
        if len(self._ticks) >= 128:
            self._book()

    def restart_on_device(self, flags: Any, tick: int) -> None:
        """Finding the indices would wait for the device."""
        self._book()
        if type(self._began) is np.ndarray:
            self._began, self._episodes = beside(self._began, flags), beside(self._episodes, flags)
        self._began = self._began + flags * (tick - self._began)
        self._episodes = self._episodes + flags

    def _book(self) -> None:
        if not self._ticks:
            return
        if type(self._began) is not np.ndarray:  # only after a reset
            self._began, self._episodes = np.array(self._began.tolist()), np.array(self._episodes.tolist())
        indices = np.concatenate(self._indices)
        self._began[indices] = np.repeat(self._ticks, [len(each) for each in self._indices])  # the last one stands
        self._episodes += np.bincount(indices, minlength=len(self._episodes))
        self._indices, self._ticks = [], []

    def uncount(self, indices: Any) -> None:
        self._book()
        self._episodes[indices] -= 1

    def numbers(self, tick: int) -> tuple[Any, Any]:
        """The episode and the step of each sub-environment."""
        self._book()
        return self._episodes + 0, tick - self._began
