"""Fast tests that every element of a NumPy array is finite and within bounds.

A NumPy call costs about a microsecond however small the array, so small arrays are read as bytes or lists instead.
Each test may say no to a good array, which then goes to the diagnosis. None says yes to a bad one.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Test = Callable[[Any], bool]

_FEW_BYTES = 256
_SOME_ELEMENTS = 512
_FEW_ELEMENTS = 12


def elements_test(dtype: np.dtype[Any], shape: tuple[int, ...], low: Any, high: Any) -> Test | None:
    """The cheapest test for arrays of this dtype and shape, or None where they cannot fail."""
    size = math.prod(shape)
    lowest, highest = _extremes(dtype)
    low, high = _inward(low, high, dtype)
    unbounded = bool(np.all(low == lowest) and np.all(high == highest))
    if size == 0 or (unbounded and dtype.kind != "f"):
        return None
    if not np.all(low <= high):
        return lambda array: False
    if unbounded:
        return _finite(dtype, size)
    if dtype.kind == "f" and size * dtype.itemsize <= _FEW_BYTES and np.all(low <= 0) and np.all(high >= 0):
        return _packed_floats(np.broadcast_to(low, shape), np.broadcast_to(high, shape))
    if len(shape) == 1 and size <= _FEW_ELEMENTS:
        return _one_by_one(np.broadcast_to(low, shape), np.broadcast_to(high, shape))
    if low.ndim == high.ndim == 0:
        return (
            _from_zero(dtype, high.item()) if dtype.kind == "i" and low == 0 else _by_extremes(low.item(), high.item())
        )
    # In full, since NumPy is slow to broadcast along a short last axis.
    low, high = (np.ascontiguousarray(np.broadcast_to(bound, shape)) for bound in (low, high))
    if dtype.kind == "f" and np.all(low == -high):
        return lambda array: 0 not in (abs(array) <= high).tobytes()
    return lambda array: 0 not in ((array >= low) & (array <= high)).tobytes()


def _extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind == "b":
        return 0, 1
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return info.min, info.max


def _inward(low: Any, high: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The bounds as finite numbers of the dtype, never wider than they were."""
    lowest, highest = _extremes(dtype)
    with np.errstate(all="ignore"):
        if dtype.kind == "f":
            wide = [np.asarray(bound, np.longdouble) for bound in (low, high)]
            near_low, near_high = (np.clip(bound, lowest, highest).astype(dtype) for bound in wide)
            # One step up or down where rounding, or clipping, went outwards.
            low = np.where(near_low < wide[0], np.nextafter(near_low, dtype.type(np.inf)), near_low)
            high = np.where(near_high > wide[1], np.nextafter(near_high, dtype.type(-np.inf)), near_high)
            return low.astype(dtype), high.astype(dtype)
        if np.min(high).item() < lowest or np.max(low).item() > highest:
            return np.array(1), np.array(0)
        return _whole(low, np.ceil, dtype), _whole(high, np.floor, dtype)


def _whole(bound: Any, rounded: Any, dtype: np.dtype[Any]) -> Any:
    # As Python numbers, which compare exactly at the ends of int64.
    lowest, highest = _extremes(dtype)
    numbers = np.asarray(rounded(bound) if bound.dtype.kind == "f" else bound).astype(object)
    return np.where(numbers <= lowest, lowest, np.where(numbers >= highest, highest, numbers)).astype(dtype)


def _finite(dtype: np.dtype[Any], size: int) -> Test:
    if size > _SOME_ELEMENTS or dtype.itemsize == 2:
        return finite
    # NaN and inf have all exponent bits set, so their leading byte is 0x7F or 0xFF. So has no number below 1e38.
    leading = slice(dtype.itemsize - 1 if sys.byteorder == "little" else 0, None, dtype.itemsize)

    def test(array: Any) -> bool:
        leading_bytes = array.tobytes()[leading]
        return 0x7F not in leading_bytes and 0xFF not in leading_bytes

    return test


def finite(array: Any) -> bool:
    # One pass with no array in between, and unlike dot it is silent under np.seterr. A longer float64 array would
    # wake OpenBLAS's threads.
    size, letter = array.size, array.dtype.char
    if size > _SOME_ELEMENTS and (letter == "f" or (letter == "d" and size <= 10_000)):
        return math.isfinite(np.vdot(array, array))
    return 0 not in np.isfinite(array).tobytes()


def _packed_floats(low: Any, high: Any) -> Test:
    """Compares all elements at once, as lanes of one Python integer. It needs low <= 0 <= high.

    Less its sign bit, a float orders like the integer with the same bits, with inf and NaN above all others.
    Adding (largest such integer - bound) to each lane carries into its sign bit just when it is past the bound.
    """
    from_bytes, order = int.from_bytes, sys.byteorder
    signs = from_bytes(np.full(low.shape, -0.0, low.dtype).tobytes(), order)
    sizes = (1 << 8 * low.nbytes) - 1 - signs
    below, above = (sizes - from_bytes(np.abs(bound).tobytes(), order) for bound in (low, high))

    def symmetric(array: Any) -> bool:
        return not ((from_bytes(array.tobytes(), order) & sizes) + above) & signs

    def lopsided(array: Any) -> bool:
        bits = from_bytes(array.tobytes(), order)
        size, negative = bits & sizes, bits & signs
        return not ((size + below) & negative or (size + above) & (negative ^ signs))

    return symmetric if below == above else lopsided


def _one_by_one(low: Any, high: Any) -> Test:
    bounds = list(zip(low.tolist(), high.tolist(), strict=True))

    def test(array: Any) -> bool:
        for number, (lowest, highest) in zip(array.tolist(), bounds):  # noqa: B905, SIM110 (both are slower)
            if not lowest <= number <= highest:
                return False
        return True

    return test


def _from_zero(dtype: np.dtype[Any], high: int) -> Test:
    """Read as unsigned, a negative integer is above any bound, so one pass is enough."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    return lambda array: 0 <= array.item(array.view(unsigned).argmax()) <= high


def _by_extremes(low: float, high: float) -> Test:
    # Cheaper than min and max, and they too stop at a NaN.
    return lambda array: low <= array.item(array.argmin()) and array.item(array.argmax()) <= high
