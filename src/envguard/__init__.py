"""Stops a reinforcement-learning run at the first bad call to or from its environment, and says why.

env = envguard.wrap(env)
envguard.check_vectorizable(make_env)
"""

import typing as _typing
from importlib import import_module as _import_module

from ._old_pickles import serve_old_modules as _serve_old_modules

if _typing.TYPE_CHECKING:
    from ._audit.check import check
    from ._counter import StepCounter
    from ._errors import GuardError, GuardWarning
    from ._replay.replaying import replay
    from ._replay.shrinking import shrink
    from ._report import Report
    from ._rules.user_rules import Transition
    from ._summary.summary import summary
    from ._training.check import check_training
    from ._training.policy import check_policy
    from ._vectorize.check import check_vectorizable
    from ._violation import Violation
    from ._watch.watch import watch
    from ._wrappers.dispatch import guard_actions, guard_agents, guard_observations, guard_order, guard_timesteps, wrap
    from ._wrappers.gym_env import GymGuard
    from ._wrappers.old_gym_env import OldGymGuard as OldGymGuard
    from ._wrappers.pettingzoo_env import AECGuard, ParallelGuard
    from ._wrappers.plain_env import AsyncPlainGuard as AsyncPlainGuard
    from ._wrappers.plain_env import PlainGuard as PlainGuard
    from ._wrappers.rllib_env import RLlibGuard as RLlibGuard
    from ._wrappers.sb3_env import SB3Guard as SB3Guard
    from ._wrappers.vector_env import VectorGuard as VectorGuard

__version__ = "0.2.0"

_serve_old_modules()

# Less the guard classes that need another library, or a newer one, so that `import *` always works.
__all__ = [
    "AECGuard",
    "GuardError",
    "GuardWarning",
    "GymGuard",
    "ParallelGuard",
    "Report",
    "StepCounter",
    "Transition",
    "Violation",
    "check",
    "check_policy",
    "check_training",
    "check_vectorizable",
    "guard_actions",
    "guard_agents",
    "guard_observations",
    "guard_order",
    "guard_timesteps",
    "replay",
    "shrink",
    "summary",
    "watch",
    "wrap",
]

# Imported on first use, which keeps `import envguard` quick and free of trainers.
_LAZY = {
    **dict.fromkeys(["wrap", *(name for name in __all__ if name.startswith("guard_"))], "_wrappers.dispatch"),
    "GuardError": "_errors",
    "GuardWarning": "_errors",
    "Report": "_report",
    "StepCounter": "_counter",
    "Transition": "_rules.user_rules",
    "Violation": "_violation",
    "GymGuard": "_wrappers.gym_env",
    "watch": "_watch.watch",
    "check": "_audit.check",
    "check_policy": "_training.policy",
    "check_training": "_training.check",
    "check_vectorizable": "_vectorize.check",
    "replay": "_replay.replaying",
    "shrink": "_replay.shrinking",
    "summary": "_summary.summary",
    "AECGuard": "_wrappers.pettingzoo_env",
    "OldGymGuard": "_wrappers.old_gym_env",
    "ParallelGuard": "_wrappers.pettingzoo_env",
    "PlainGuard": "_wrappers.plain_env",
    "AsyncPlainGuard": "_wrappers.plain_env",
    "RLlibGuard": "_wrappers.rllib_env",
    "SB3Guard": "_wrappers.sb3_env",
    "VectorGuard": "_wrappers.vector_env",
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'envguard' has no attribute {name!r}")
        return globals().setdefault(name, getattr(_import_module(f"envguard.{_LAZY[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
