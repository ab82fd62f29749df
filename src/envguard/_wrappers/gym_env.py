"""The guard for Gymnasium's Env."""

from __future__ import annotations

from typing import Any

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from .guard import WRAPPER_METHODS, Guard, public_guard


@public_guard("spec", *WRAPPER_METHODS)
class GymGuard(Guard, gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """What `envguard.wrap` returns for a `gymnasium.Env`."""

    _kind = "gym"
