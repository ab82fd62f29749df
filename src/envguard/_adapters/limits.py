"""The episode limits that a stack declares."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any, NamedTuple

from .._libraries import is_a, is_instance
from .._stack.layers import INNER_NAMES, guard_options, layers_of
from .._text import type_name

UNLIMITED = sys.maxsize


class Limit(NamedTuple):
    steps: int
    source: str
    binding: bool = True  # otherwise it is a guess from an attribute's name


def declared_limits(env: Any, layers: list[Any], argument: int | None, guess: bool = True) -> list[Limit]:
    """The binding limit, if there is one, and then the guessed one."""
    if argument:
        return [Limit(argument, "max_episode_steps")]
    limits: list[Limit] = []
    try:
        if binding := _binding(env, layers):
            limits.append(binding)
        if guess and (guessed := _guessed(env, layers[-1])):
            limits.append(guessed)
    except Exception:  # a property that is not ready yet declares nothing
        return limits
    return limits


def time_limits(layers: list[Any]) -> list[Any]:
    return [layer for layer in layers if is_a(layer, "TimeLimit")]


def _binding(env: Any, layers: list[Any]) -> Limit | None:
    for layer in time_limits(layers):
        if steps := _steps(layer._max_episode_steps):
            return Limit(steps, "the limit of TimeLimit")
    core = layers[-1]
    # Old Gym leaves the registered limit in the spec of an environment that was unwrapped to be rid of it.
    if (steps := _spec_steps(core)) and not is_instance(env, "gym", "Env") and not _is_vector(env):
        return Limit(steps, "spec.max_episode_steps")
    if steps := _steps(getattr(core, "max_episode_steps", None)):
        return Limit(steps, f"{type_name(core)}.max_episode_steps")
    return None


def _guessed(env: Any, core: Any) -> Limit | None:
    if _is_vector(env) and (steps := _spec_steps(core)):
        return Limit(steps, "spec.max_episode_steps", binding=False)
    # PettingZoo's own environments keep max_cycles one level further in.
    has_inner = is_a(core, "AECEnv", "ParallelEnv") and not vars(core).keys().isdisjoint(INNER_NAMES)
    for layer in layers_of(core)[:2] if has_inner else [core]:
        for name in ("max_cycles", "max_steps"):
            if (value := getattr(layer, name, None)) is not None and (steps := _steps(value)):
                return Limit(steps, name, binding=False)
    return None


def _is_vector(env: Any) -> bool:
    return is_a(env, "VectorEnv")


def given_limit(env: Any) -> int | None:
    """The `max_episode_steps` that a guard in the stack was given."""
    return next(filter(None, (options.max_episode_steps for options in guard_options(env))), None)


def _spec_steps(layer: Any) -> int | None:
    spec = getattr(layer, "spec", None)
    if spec is None:
        return None
    # make_vec(..., max_episode_steps=n) leaves the registered limit in the spec, and n in its kwargs.
    kwargs = getattr(spec, "kwargs", None)
    given = kwargs.get("max_episode_steps") if isinstance(kwargs, dict) and hasattr(layer, "num_envs") else None
    return _steps(getattr(spec, "max_episode_steps", None) if given is None else given)


def _steps(value: Any) -> int | None:
    if type(value) is int:
        return value if 1 <= value < UNLIMITED else None
    if value is None or isinstance(value, bool) or not isinstance(value, numbers.Real):
        return None
    return math.ceil(float(value)) if 1 <= float(value) < UNLIMITED else None
