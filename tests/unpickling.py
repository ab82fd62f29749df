"""Loading the pickles of each release, and what every guard among them must do."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from envs import error_of
from pickled import AGENTS, finish, run, step

import envguard

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = sorted(folder.name.removeprefix("pickles-") for folder in FIXTURES.glob("pickles-*"))

_folders = []


@pytest.fixture(params=RELEASES)
def release(request):
    """`load` reads the pickles of this release."""
    _folders.append(FIXTURES / f"pickles-{request.param}")
    yield request.param
    _folders.pop()


def since(first):
    return pytest.mark.parametrize("release", RELEASES[RELEASES.index(first) :], indirect=True)


class Unpickler(pickle.Unpickler):
    """The pickles were made with NumPy 2 and Gymnasium 1."""

    def find_class(self, module, name):
        if np.__version__.startswith("1."):
            if module.startswith("numpy.random"):
                pytest.skip("NumPy 1 cannot load a generator of NumPy 2")
            module = module.replace("numpy._core", "numpy.core")
            name = "bool_" if (module, name) == ("numpy", "bool") else name
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            if module.startswith(("gymnasium.", "numpy.")):
                pytest.skip(f"this version has no {module}.{name}")
            raise


def path_of(name):
    return _folders[-1] / name


def load(name):
    with open(path_of(f"{name}.pkl"), "rb") as file:
        return Unpickler(file).load()


def place_of(call, *args):
    violation = error_of(call, *args).violation
    return violation.code, violation.episode, violation.step


def assert_catches_faults(make, episode, number):
    """Each guard that `make` gives must refuse a bad action, reward or observation on the step with these numbers."""
    env = make()
    where = {"batch": (None, 1), "single": (None, None)}.get(env.kind, (AGENTS[0], None))
    violation = error_of(step, env, 3).violation
    assert (violation.code, violation.episode, violation.step) == ("action.range", episode, number)
    assert (violation.agent, violation.env_index) == where
    env = make()
    env.unwrapped.pay = np.nan
    assert place_of(step, env) == ("reward.nan", episode, number)
    env = make()
    env.unwrapped.view = np.nan
    assert place_of(step, env)[:2] == ("obs.nan", episode)


def restarted(env):
    """A batch resets sub-environment 1 by itself."""
    if env.kind != "batch":
        env.reset()
    return run(env, getattr(env, "mode", None) == "NextStep")


def assert_fresh(name):
    def after_reset():
        env = load(name)
        env.reset()
        return env

    assert error_of(load(name).step, 1).code == "order.step_before_reset"
    assert_catches_faults(after_reset, 1, 1)
    assert_catches_faults(lambda: restarted(finish(after_reset(), 0)), 2, 1)


def assert_in_the_middle(name):
    assert_catches_faults(lambda: load(name), 2, 3)
    assert_catches_faults(lambda: run(load(name), 1), 2, 4)
    assert_catches_faults(lambda: restarted(finish(load(name), 2)), 3, 1)


def assert_ended(name):
    if (env := load(name)).kind != "batch":
        assert place_of(step, env)[:2] == ("order.step_after_done", 2)
    assert_catches_faults(lambda: restarted(load(name)), 3, 1)
    assert_catches_faults(lambda: restarted(finish(restarted(load(name)), 0)), 4, 1)


STAGES = {"fresh": assert_fresh, "middle": assert_in_the_middle, "ended": assert_ended}
DUPLICATES = [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]


def assert_goes_on(name, guard, stage):
    assert type(load(f"{name}-{stage}")) is getattr(envguard, guard)
    STAGES[stage](f"{name}-{stage}")


def assert_duplicate_goes_on(name, duplicate):
    assert_catches_faults(lambda: duplicate(load(f"{name}-middle")), 2, 3)
