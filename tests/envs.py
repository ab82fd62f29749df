"""Environments that tests bend, and ways to play them."""

import importlib
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

import envguard

CASES = Path(__file__).parent / "cases"
sys.path += [str(folder) for folder in sorted(CASES.iterdir()) if folder.is_dir()]

from _aec_base import Table  # noqa: E402
from _parallel_base import Arena  # noqa: E402

__all__ = ["Arena", "Table"]

HAS_VECTOR_GUARD = hasattr(gymnasium.vector, "AutoresetMode")
needs_vectors = pytest.mark.skipif(not HAS_VECTOR_GUARD, reason="needs Gymnasium 1.1")
BOX = spaces.Box(-1, 1, (3,), np.float32)
UNSET = object()


class Scripted(gymnasium.Env):
    """Healthy, until a test sets what the next call returns."""

    def __init__(self, observation_space=BOX, action_space=None):
        self.observation_space, self.action_space = observation_space, action_space or spaces.Discrete(3)
        self.observation_space.seed(0)
        self.next = {}
        self.actions = []

    def pop(self, name, default):
        value = self.next.pop(name, UNSET)
        return default() if value is UNSET else value

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.pop(
            "result", lambda: (self.pop("observation", self.observation_space.sample), self.pop("info", dict))
        )

    def step(self, action):
        self.actions.append(action)
        if "error" in self.next:
            raise self.next.pop("error")
        defaults = {
            "observation": self.observation_space.sample,
            "reward": float,
            "terminated": bool,
            "truncated": bool,
        }
        return self.pop("result", lambda: (*(self.pop(*pair) for pair in defaults.items()), self.pop("info", dict)))


class TwoDoubles(gymnasium.Env):
    """Both keys of its observation are float64, where float32 is declared."""

    observation_space = spaces.Dict(a=BOX, b=BOX)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return {"a": np.zeros(3), "b": np.zeros(3)}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


class Walk(gymnasium.Env):
    """A random start, and a NaN once the action 2 has been taken three times in an episode."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, mended=False, horizon=60):
        self.mended, self.horizon = mended, horizon

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.twos, self.clock = self.np_random.random(), 0, 0
        return np.float32([self.start, 0]), {}

    def step(self, action):
        self.twos, self.clock = self.twos + (action == 2), self.clock + 1
        broken = self.twos >= 3 and self.start > 0.5 and not self.mended
        return np.float32([self.start, np.nan if broken else self.twos]), 0.0, False, self.clock == self.horizon, {}


def started(*args, **options):
    """A guarded Scripted, two resets and a step in, so that the next call meets the fast path."""
    env = envguard.wrap(Scripted(*args), **options)
    env.action_space.seed(0)
    for _ in range(2):
        env.reset(seed=0)
    env.step(env.action_space.sample())
    return env


def error_of(call, *args, **kwargs):
    with pytest.raises(envguard.GuardError) as caught:
        call(*args, **kwargs)
    return caught.value


def game(name, kind="aec"):
    """One of PettingZoo's classic games, such as "tictactoe_v3"."""
    if hasattr(pettingzoo, "make"):
        return pettingzoo.make(kind, f"classic/{name.replace('_v', '-v')}")
    module = importlib.import_module(f"pettingzoo.classic.{name}")
    return module.env() if kind == "aec" else module.parallel_env()


def case(name):
    return importlib.import_module(name)


def turn(env, action=1):
    _, _, terminated, truncated, _ = env.last()
    env.step(None if terminated or truncated else action)
