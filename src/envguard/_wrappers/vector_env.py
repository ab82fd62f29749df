"""The guard for Gymnasium's VectorEnv."""

from __future__ import annotations

from typing import Any

from gymnasium.vector import VectorWrapper

from .guard import Guard, public_guard

_HALVES = ("reset_async", "reset_wait", "step_async", "step_wait")


@public_guard()
class VectorGuard(Guard, VectorWrapper):
    """What `envguard.wrap` returns for a `gymnasium.vector.VectorEnv`."""

    _kind = "vector"

    def step(self, actions: Any) -> Any:
        return super().step(actions)

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        return getattr(self._checker, name) if name in _HALVES else found

    def __del__(self) -> None:
        """Gymnasium 1.0 closes an environment when any wrapper of it is collected."""
