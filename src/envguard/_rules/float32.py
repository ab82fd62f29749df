"""Numbers that are finite here, and infinite in the float32 buffers of a trainer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._finding import ENVIRONMENT, Finding, warning
from .._specs.array import Array, Numbers
from .._specs.elements import Range
from .._specs.site import Site
from .._specs.tensors import dtype_name, first_true
from .base import ValueRule

_LARGEST = 3.4028235e38


class FitsFloat32(ValueRule):
    codes = {
        "obs.overflow": warning(
            ENVIRONMENT,
            "An observation is too large for float32, in which trainers store it as infinity.",
            "look for a value that grows without bound, or for a huge number that stands for a missing one",
        ),
        "reward.overflow": warning(
            ENVIRONMENT,
            "A reward is too large for float32, in which trainers store it as infinity.",
            "use a reward or a penalty of about the size of the others",
        ),
    }

    def check(self, numbers: Numbers) -> Iterator[Finding]:
        if dtype_name(numbers.array) in ("float64", "float128"):
            size = abs(numbers.array)
            if (index := first_true((size > _LARGEST) & (size < np.inf))) is not None:
                complaint = "which is infinite in float32, the dtype in which trainers store it"
                yield numbers.finding("overflow", index, complaint, expected="at most 3.4e38 in size")

    def safe_range(self, spec: Array, dtype: np.dtype[Any], site: Site) -> Range | None:
        return Range(-_LARGEST, _LARGEST) if dtype == np.float64 else None
