"""The episode limits that a stack declares."""

from __future__ import annotations

import math
import numbers
from typing import Any

from .._libraries import is_instance
from .._rules.episode import UNLIMITED, Limit
from .._text import type_name
from .layers import guard_options, has_layer, is_a, layers_of, wrapped_layers


class Limits:
    """Finds the layers once, and reads the present numbers from them after each reset."""

    def __init__(self, env: Any, argument: int | None = None) -> None:
        self.argument = argument
        self.layers = wrapped_layers(env)
        self.time_limits = [layer for layer in self.layers if is_a(layer, "TimeLimit")]
        # PettingZoo's own environments keep max_cycles one level further in. MultiEpisode strings episodes together.
        below = layers_of(self.layers[-1])[1:2] if is_a(self.layers[-1], "AECEnv", "ParallelEnv") else []
        core = [self.layers[-1], *below]
        self.guessed_from = [] if has_layer(self.layers, "MultiEpisodeEnv", "MultiEpisodeParallelEnv") else core
        self.is_vector = is_instance(env, "gymnasium.vector", "VectorEnv")
        # Old Gym leaves the registered limit in the spec of an environment that was unwrapped to be rid of it.
        self.trusts_spec = not is_instance(env, "gym", "Env")

    def read(self) -> list[Limit]:
        """The binding limit, if there is one, and then the guessed one."""
        limits: list[Limit] = []
        try:
            limits += filter(None, [self._binding()])
            limits += filter(None, [None if self.argument else self._guessed()])
        except Exception:  # a property that is not ready yet declares nothing
            return limits
        return limits

    def _binding(self) -> Limit | None:
        if self.argument:
            return Limit(self.argument, "max_episode_steps")
        for layer in self.time_limits:
            if steps := _steps(layer._max_episode_steps):
                return Limit(steps, "the limit of TimeLimit")
        core = self.layers[-1]
        if self.trusts_spec and not self.is_vector and (steps := _spec_steps(core)):
            return Limit(steps, "spec.max_episode_steps")
        if steps := _steps(getattr(core, "max_episode_steps", None)):
            return Limit(steps, f"{type_name(core)}.max_episode_steps")
        return None

    def _guessed(self) -> Limit | None:
        if self.is_vector and (steps := _spec_steps(self.layers[-1])):
            return Limit(steps, "spec.max_episode_steps", binding=False)
        for layer in self.guessed_from:
            for name in ("max_cycles", "max_steps"):
                if steps := _steps(getattr(layer, name, None)):
                    return Limit(steps, name, binding=False)
        return None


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
    if value is None or type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        return None
    return math.ceil(float(value)) if 1 <= float(value) < UNLIMITED else None
