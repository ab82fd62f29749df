"""The episode limits that a stack declares."""

from __future__ import annotations

import numbers
from typing import Any

from .._libraries import is_instance
from .._rules.episode import UNLIMITED, Limit
from .._text import type_name
from .layers import has_layer, is_a, layers_of, own, wrapped_layers


class Limits:
    """Finds the layers once, and reads the present numbers from them after each reset."""

    def __init__(self, env: Any, argument: int | None = None) -> None:
        self.argument = argument
        self.layers = wrapped_layers(env)
        self.time_limits = [layer for layer in self.layers if is_a(layer, "TimeLimit")]
        # PettingZoo's own environments keep max_cycles one level further in. MultiEpisode strings episodes together.
        core = layers_of(self.layers[-1])[:2]
        self.guessed_from = [] if has_layer(self.layers, "MultiEpisodeEnv", "MultiEpisodeParallelEnv") else core
        self.is_vector = is_instance(env, "gymnasium.vector", "VectorEnv")
        # Old Gym leaves the registered limit in the spec of an environment that was unwrapped to be rid of it.
        self.trusts_spec = not is_instance(env, "gym", "Env")

    def read(self) -> list[Limit]:
        """The binding limit, if there is one, and then the guessed one."""
        return [limit for limit in (self._binding(), None if self.argument else self._guessed()) if limit]

    def _binding(self) -> Limit | None:
        if self.argument:
            return Limit(self.argument, "max_episode_steps")
        for layer in self.time_limits:
            if steps := _steps(own(layer, "_max_episode_steps")):
                return Limit(steps, "the limit of TimeLimit")
        core = self.layers[-1]
        if self.trusts_spec and not self.is_vector and (steps := _spec_steps(core)):
            return Limit(steps, "spec.max_episode_steps")
        if steps := _steps(own(core, "max_episode_steps")):
            return Limit(steps, f"{type_name(core)}.max_episode_steps")
        return None

    def _guessed(self) -> Limit | None:
        if self.is_vector and (steps := _spec_steps(self.layers[-1])):
            return Limit(steps, "spec.max_episode_steps", binding=False)
        for layer in self.guessed_from:
            for name in ("max_cycles", "max_steps"):
                if hasattr(layer, name) and (steps := _steps(own(layer, name))):
                    return Limit(steps, name, binding=False)
        return None


def _spec_steps(layer: Any) -> int | None:
    spec = own(layer, "spec")
    if spec is None:
        return None
    # make_vec(..., max_episode_steps=n) leaves the registered limit in the spec, and n in its kwargs.
    kwargs = getattr(spec, "kwargs", None)
    given = kwargs.get("max_episode_steps") if isinstance(kwargs, dict) and hasattr(layer, "num_envs") else None
    return _steps(getattr(spec, "max_episode_steps", None) if given is None else given)


def _steps(value: Any) -> int | None:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        return None
    return -int(-value // 1) if 1 <= value < UNLIMITED else None
