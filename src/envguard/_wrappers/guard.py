"""What makes a guard invisible: attributes are read from and written to the environment below."""

from __future__ import annotations

import functools
import inspect
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium

from .._errors import GuardError
from .._monitors.base import Monitor
from .._monitors.choice import kind_of, monitor_for, why_unguardable
from .._options import GuardOptions, Options
from .._text import type_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True


class Guard:
    """The monitor has all the state, as the two attribute hooks slow every access to this object."""

    _kind: ClassVar[str]
    _shortcuts: ClassVar[tuple[str, ...]] = ()
    _guard_names: ClassVar[frozenset[str]] = frozenset({"env", "_monitor", "_saved_kwargs", "_cached_spec"})

    env: Any
    _monitor: Monitor

    def __init__(self, env: Any, **options: Unpack[GuardOptions]) -> None:
        if kind_of(env) != self._kind or why_unguardable(env):
            raise TypeError(f"{type(self).__name__} cannot guard a {type_name(env)}; envguard.wrap picks the guard")
        parsed = Options.parse(**options)
        # No library's __init__ is called: each keeps copies of attributes, which would hide the live ones.
        vars(self).update(_saved_kwargs=parsed.plain(), _cached_spec=None)
        self._attach(env, monitor_for(env, parsed))

    def _attach(self, env: Any, monitor: Monitor) -> None:
        vars(self).update(env=env, _monitor=monitor)
        # Straight to the monitor, which saves a call on every step. A subclass's own methods must not be skipped.
        for name in self._shortcuts if type(self).__module__ == "envguard" and isinstance(monitor, Monitor) else ():
            vars(self)[name] = getattr(monitor, name)

    # It shows `seed` and `options` by name, as checkers demand, and passes on just what it was given.
    @functools.wraps(gymnasium.Wrapper.reset, assigned=(), updated=())
    def reset(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._monitor.reset(*args, **kwargs)
        except GuardError as error:
            raise error.with_traceback(None) from error.__cause__

    def step(self, action: Any) -> Any:
        try:
            return self._monitor.step(action)
        except GuardError as error:
            raise error.with_traceback(None) from error.__cause__

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self._monitor.render(*args, **kwargs)

    def close(self, *args: Any, **kwargs: Any) -> Any:
        return self._monitor.close(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in self._guard_names or name.startswith("__"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.env, name)

    def _is_own(self, name: str) -> bool:
        # A patched `step` that calls the old one would loop for ever if it went to the environment below.
        return name in self._guard_names or name.startswith("__") or inspect.isfunction(getattr(type(self), name, None))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "env":
            self._attach(value, monitor_for(value, self._monitor.options))
        elif self._is_own(name):
            vars(self)[name] = value
        else:
            setattr(self.env, name, value)
            vars(self)["_cached_spec"] = None
            self._monitor.look_again()

    def __delattr__(self, name: str) -> None:
        if self._is_own(name):
            object.__delattr__(self, name)
        else:
            delattr(self.env, name)

    def __dir__(self) -> list[str]:
        return sorted({*object.__dir__(self), *dir(self.env)})


def public_guard(*kept: str) -> Any:
    """Finishes a guard class. What it inherits from its library would answer before `__getattr__` does, so each such
    attribute, but for the `kept` ones, becomes a property that reads from the environment below."""

    def finish(cls: type) -> type:
        ours = {name for base in cls.__mro__ if base.__module__.startswith("envguard") for name in vars(base)}
        for name in dir(cls):
            inherited = inspect.getattr_static(cls, name)
            skipped = name.startswith("_") or name in ours or name in kept
            if not skipped and not isinstance(inherited, classmethod | staticmethod):
                setattr(cls, name, property(attrgetter(f"env.{name}")))
        cls.__abstractmethods__ = frozenset()  # type: ignore[attr-defined]
        cls.__module__ = "envguard"  # the path that specs and pickles hold
        return cls

    return finish


# These walk the stack from the outside, and must find the guard's own step, reset and render.
WRAPPER_METHODS = ("get_wrapper_attr", "has_wrapper_attr", "set_wrapper_attr")
