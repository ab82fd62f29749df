"""What a call returns beside the observation: the number of values, the reward, the flags and the info."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._spaces.tensors import dtype_kind, element, first_true, is_traced, library_of
from .._text import count, show, show_typed
from .._violation import RETURNED, Finding

RESET = ("observation", "info")
STEP = ("observation", "reward", "terminated", "truncated", "info")
OLD_STEP = ("observation", "reward", "done", "info")

# For the step path: a reward of one of these types is fine if it is finite, and a flag of one of these is fine.
REWARD_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
FLAG_TYPES = frozenset({bool, np.bool_})


def rewards_ok(rewards: dict[Any, Any]) -> bool:
    """Surely fine? A reward that is no finite number makes the sum raise, or something else than a finite number."""
    total = sum(rewards.values())
    return type(total) in REWARD_TYPES and math.isfinite(total)


def has_parts(result: Any, names: tuple[str, ...]) -> bool:
    return isinstance(result, tuple | list) and len(result) == len(names)


def wrong_result(result: Any, names: tuple[str, ...]) -> Finding:
    wanted = f"{len(names)} values ({', '.join(names)})"
    size = len(result) if isinstance(result, tuple | list) else None
    actual = show_typed(result) if size is None else count(size, "value")
    cause = fix = None
    if result is None:
        cause = "a return statement is missing"
    elif names == RESET:
        cause, fix = "the old Gym interface returned the observation alone", "return observation, {}"
    elif names == STEP and size == len(OLD_STEP):
        cause = "this is the old Gym interface, which had one done flag in place of terminated and truncated"
        fix = "return observation, reward, terminated, truncated, info; a time limit counts as truncated"
    elif names == OLD_STEP:
        fix = f"return {', '.join(names)}"
    text = f"{RETURNED} {actual}, but must return {wanted}"
    return Finding("result.length", text, expected=wanted, actual=actual, cause=cause, fix=fix)


def judge_reward(reward: Any, shape: tuple[int, ...] | None = None, verb: str = RETURNED) -> Iterator[Finding]:
    """`shape` is that of the environment's `reward_space`, if it has one."""
    array = _as_numbers(reward, shape)
    if array is None or tuple(array.shape) not in ((), shape):
        wanted = "one real number" + (f", or an array of shape {shape} like reward_space" if shape else "")
        actual = f"an array of shape {tuple(array.shape)}" if array is not None else show_typed(reward)
        text = f"{verb} {actual} as the reward, which must be {wanted}"
        cause = "a branch may have no return statement" if reward is None else None
        single = array is not None and math.prod(array.shape) == 1
        fix = "return reward.item()" if single else None
        yield Finding("reward.type", text, "reward", wanted, actual, cause, fix)
    elif not is_traced(array):
        yield from judge_finite_reward(array, verb)


def judge_finite_reward(array: Any, verb: str = RETURNED, batched: bool = False) -> Iterator[Finding]:
    index = first_true(~(library_of(array) or np).isfinite(array)) if dtype_kind(array) == "f" else None
    if index is not None:
        actual = show(element(array, index))
        text = f"{verb} a reward of {actual}, which must be finite"
        yield Finding("reward.nan", text, "reward", "a finite number", actual, env_index=index[0] if batched else None)


def _as_numbers(reward: Any, shape: tuple[int, ...] | None) -> Any:
    if isinstance(reward, np.ndarray | np.generic) or library_of(reward):
        return reward if dtype_kind(reward) in "biuf" else None
    if isinstance(reward, numbers.Real):
        try:
            return np.asarray(float(reward))
        except OverflowError:
            return np.asarray(math.inf)
    if shape and isinstance(reward, list | tuple) and all(isinstance(part, numbers.Real) for part in reward):
        return np.asarray(reward, np.float64)
    return None


def judge_flag(name: str, flag: Any, verb: str = RETURNED) -> Iterator[Finding]:
    kind = _flag_kind(flag)
    if kind == "b":
        return
    actual = show_typed(flag)
    text = f"{verb} {name} = {actual}, which must be True or False"
    if kind in "iuf" and (flag == 0 or flag == 1):
        yield Finding("flag.int", text, name, "a bool", actual, fix=f"return bool({name})", key=name)
        return
    cause = None
    if isinstance(flag, dict):
        cause = "the values may be in the wrong order, or this is a multi-agent environment"
    elif getattr(flag, "shape", ()):
        cause = "comparing an array gives an array: use .any() or .all()"
    yield Finding("flag.type", text, name, "a bool", actual, cause, key=name)


def _flag_kind(flag: Any) -> str:
    if isinstance(flag, np.ndarray | np.generic) or library_of(flag):
        return dtype_kind(flag) if tuple(flag.shape) == () else "V"
    return {bool: "b", int: "i", float: "f"}.get(type(flag), "V")


def is_set(flag: Any) -> bool:
    """A flag that is no scalar counts as not set."""
    if type(flag) in FLAG_TYPES:
        return bool(flag)
    return _flag_kind(flag) in "biuf" and not is_traced(flag) and bool(flag)


def judge_info(info: Any, verb: str = RETURNED) -> Iterator[Finding]:
    if not isinstance(info, dict):
        actual = show_typed(info)
        yield Finding("info.type", f"{verb} {actual} as info, which must be a dict", "info", "a dict", actual)
