"""What a guard keeps of the current episode. Nothing here raises."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy import ndarray

from .._frozen import ARRAY, CONTAINER_BYTES, SCALAR_BYTES, SCALARS, Freezer
from . import generators
from .episode import Episode

MOST_BYTES = 16_000_000

_TOO_LONG = "the episode outgrew the 16 MB that a guard keeps"


class Recording:
    def __init__(self, gap: str = "the guard did not see this episode's reset") -> None:
        self.gap: str | None = gap  # why there is no replay, if there is none
        self.lost = False  # whether the gap came up in mid-episode, which a user would not expect
        self.room = 0
        self.actions: list[Any] = []
        self.number = 0
        self.reset: Any = None
        self.seeded = False
        self.generators: list[generators.State] = []
        self.fingerprint: int | None = None
        self.observed = False  # whether the caller of an AEC environment asks for observations

    def begin(self, number: int, args: tuple[Any, ...], kwargs: dict[str, Any], layers: list[Any]) -> None:
        self.gap, self.room, self.actions, self.number = None, MOST_BYTES, [], number
        self.fingerprint, self.observed, self.lost = None, False, False
        given = dict(zip(("seed", "options"), args, strict=False)) | kwargs
        self.reset = self._freeze(given, "reset was given")
        self.seeded = given.get("seed") is not None
        try:
            self.generators = [] if self.seeded else generators.capture(layers)
        except Exception:
            self.abandon("the environment's generator could not be read")

    def keep(self, action: Any) -> Any:
        """Record an action, and return its frozen copy."""
        kind = type(action)
        if kind in SCALARS:
            frozen = action
            self.room -= SCALAR_BYTES
        elif kind is ndarray and not action.dtype.hasobject:
            frozen = ARRAY, action.dtype, action.shape, action.tobytes()
            self.room -= CONTAINER_BYTES + action.nbytes
        else:
            frozen = self._freeze(action, "an action held")
        if self.room > 0:
            self.actions.append(frozen)
        elif self.gap is None:
            self.abandon(_TOO_LONG, lost=True)
        return frozen

    def _freeze(self, value: Any, where: str) -> Any:
        freezer = Freezer(self.gap is None)
        frozen = freezer.freeze(value)
        self.room -= freezer.size
        if self.gap is None and (freezer.left_out or self.room <= 0):
            why = f"{where} {freezer.left_out}, which cannot be saved" if freezer.left_out else _TOO_LONG
            self.abandon(why, lost=True)
        return frozen

    def abandon(self, why: str, lost: bool = False) -> None:
        self.gap, self.lost, self.room, self.actions, self.reset = why, lost, 0, [], None

    def saw(self, observation: Any) -> None:
        """Note the episode's first observation, by which a replay knows that it is the same episode."""
        if self.gap is None:
            self.fingerprint = fingerprint(observation)

    def __reduce__(self) -> tuple[Any, ...]:
        # Tree search copies an environment at every node, and must not copy its past each time.
        return Recording, (self.gap or "the environment was copied in mid-episode",)

    def episode(self, layers: list[Any], refused: tuple[Any, ...], **facts: Any) -> Episode | str:
        """The episode so far, with the action that was refused if there is one; or why there is none."""
        if self.gap is not None:
            return self.gap
        freezer = Freezer(copies_tensors=True)
        last = tuple(map(freezer.freeze, refused))
        if freezer.left_out:
            return f"the action held {freezer.left_out}, which cannot be saved"
        if freezer.size > self.room:
            return _TOO_LONG
        made_since = [] if self.seeded else generators.capture_new(layers, self.generators)
        return Episode(
            number=self.number,
            reset=self.reset,
            generators=(*self.generators, *made_since),
            actions=(*self.actions, *last),
            fingerprint=self.fingerprint,
            observed=self.observed,
            **facts,
        )


def fingerprint(observation: Any) -> int | None:
    """A checksum of the numbers in an observation. Mending a dtype or a container leaves it the same."""
    try:
        with np.errstate(all="ignore"):
            return _checksum(observation, 0, [2000])
    except Exception:
        return None


def _checksum(value: Any, checksum: int, budget: list[int]) -> int:
    budget[0] -= 1
    if budget[0] < 0:
        return checksum
    if type(value) is ndarray and value.dtype == np.uint8 and value.size > 1000:
        return zlib.crc32(value.tobytes(), checksum)
    if type(value) is ndarray or (type(value) in SCALARS and value is not None):
        return zlib.crc32(np.asarray(value, "<f4").tobytes(), checksum)
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="replace"), checksum)
    if isinstance(value, dict):
        # Agents kept in a set come in another order in another process.
        value = [value[key] for key in sorted(value, key=str)]
    for part in value[:2000] if isinstance(value, list | tuple) else ():
        checksum = _checksum(part, checksum, budget)
    return checksum
