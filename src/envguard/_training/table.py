"""The form of a trainer's table of settings and rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

CRASH, NAN, NO_UPDATES = "training.crash", "training.nan", "training.no_updates"
WASTE, STOPS_EARLY = "training.waste", "training.stops_early"


@dataclass(frozen=True)
class Setting:
    """`keys` are the endings of dotted keys under which the trainer's users write it, the surest first."""

    keys: tuple[str, ...]
    kind: Literal["size", "flag", "any"] = "size"
    least: int = 1
    automatic: tuple[Any, ...] = ()  # values that ask the trainer to work the size out
    summed: bool = False  # it may stand several times, and they add up


def size(*keys: str, **more: Any) -> Setting:
    return Setting(keys, **more)


def flag(*keys: str) -> Setting:
    return Setting(keys, "flag")


def anything(*keys: str) -> Setting:
    return Setting(keys, "any")


@dataclass(frozen=True)
class Broken:
    code: str
    arithmetic: str  # with the user's numbers
    consequence: str
    nearest: Mapping[str, Iterable[int]]  # for each setting, values that may mend it, the nearest first


@dataclass(frozen=True)
class Rule:
    """A function whose docstring states the rule, and whose parameters name the settings that it reads.

    It is skipped where a parameter without a default has no value. `num_envs`, `episode_steps`, `observation_bytes`
    and `memory_bytes` come from the environment, the arguments and the machine.
    """

    judge: Callable[..., Broken | None]

    @property
    def statement(self) -> str:
        return (self.judge.__doc__ or self.judge.__name__.replace("_", " ")).rstrip(".")

    def lacks(self, values: Mapping[str, Any]) -> list[str]:
        parameters = inspect.signature(self.judge).parameters.values()
        return [each.name for each in parameters if each.default is each.empty and each.name not in values]

    def apply(self, values: Mapping[str, Any]) -> Broken | None:
        return self.judge(**{name: values[name] for name in inspect.signature(self.judge).parameters if name in values})


@dataclass(frozen=True)
class Trainer:
    settings: Mapping[str, Setting] = field(default_factory=dict)
    rules: tuple[Callable[..., Broken | None], ...] = ()
    first_of: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict
    )  # further names, for the first that has a value
    one_env_counts: bool = True  # whether a single environment means num_envs = 1


def near(value: int, fits: Callable[[int], bool], reach: int = 20_000) -> list[int]:
    """The nearest value below and the nearest above that fit."""
    sides = range(value - 1, max(value - reach, 0), -1), range(value + 1, value + reach)
    return [found for side in sides if (found := next(filter(fits, side), None)) is not None]


def at_least(total: int, parts: int) -> int:
    """The smallest n with n * parts >= total."""
    return -(-total // parts)
