"""What a guard keeps of the current episode. Nothing here raises."""

from __future__ import annotations

import zlib
from collections import deque
from typing import Any

import numpy as np
from numpy import ndarray

from .._frozen import ARRAY, CONTAINER_BYTES, DICT, SCALAR_BYTES, SCALARS, Freezer, thaw
from . import generators
from .episode import Episode

MOST_BYTES = 16_000_000

# A monitor may append so many scalar actions to `actions` itself before it goes through `keep` again.
UNCOUNTED_STEPS = 1000

_NOWHERE: deque[Any] = deque(maxlen=0)
_TOO_LONG = "the episode outgrew the 16 MB that a guard keeps"


class Recording:
    def __init__(self, gap: str = "the guard did not see this episode's reset") -> None:
        self.gap: str | None = gap  # why there is no replay, if there is none
        self.lost = False  # whether the gap came up in mid-episode, which a user would not expect
        self.room = 0  # bytes left, before SCALAR_BYTES for each action
        self.actions: Any = _NOWHERE
        self.number = 0
        self.reset: Any = None
        self.seeded = False
        self.generators: list[generators.State] = []
        self.first: tuple[Any] | None = None  # the first observation, frozen
        self.observed = False  # whether the caller of an AEC environment asks for observations

    def begin(self, number: int, args: tuple[Any, ...], kwargs: dict[str, Any], layers: list[Any]) -> None:
        self.gap, self.room, self.actions, self.number = None, MOST_BYTES - UNCOUNTED_STEPS * SCALAR_BYTES, [], number
        self.first, self.observed, self.lost = None, False, False
        given = dict(zip(("seed", "options"), args, strict=False)) | kwargs if args else kwargs
        self.reset = self._freeze(given, "reset was given") if given else (DICT, (), ())
        self.seeded = given.get("seed") is not None
        try:
            self.generators = [] if self.seeded else generators.capture(layers)
        except Exception:
            self.abandon("the environment's generator could not be read")

    def keep(self, action: Any) -> Any:
        """Record an action, and return its frozen copy."""
        if type(action) is ndarray and not (dtype := action.dtype).hasobject:
            frozen: Any = ARRAY, dtype, action.shape, (data := action.tobytes())
            self.room -= CONTAINER_BYTES + len(data)
        elif type(action) in SCALARS:
            frozen = action
        elif type(action) is dict and SCALARS.issuperset(map(type, values := tuple(action.values()))):
            frozen = DICT, tuple(action), values
            self.room -= CONTAINER_BYTES + SCALAR_BYTES * len(values)
        else:
            frozen = self._freeze(action, "an action held")
        actions = self.actions
        if self.room > len(actions) * SCALAR_BYTES:
            actions.append(frozen)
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
        self.gap, self.lost, self.room, self.actions, self.reset, self.first = why, lost, 0, _NOWHERE, None, None

    def saw(self, observation: Any) -> None:
        """Note the episode's first observation, by which a replay knows that it is the same episode."""
        freezer = Freezer()
        frozen = freezer.freeze(observation)
        if freezer.size < self.room // 2:
            self.first, self.room = (frozen,), self.room - freezer.size

    @property
    def fingerprint(self) -> int | None:
        return None if self.first is None else _fingerprint(thaw(self.first[0]))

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


def _fingerprint(observation: Any) -> int | None:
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
