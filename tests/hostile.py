"""Putting a hostile value in any place of any kind of environment, while the environment itself never raises."""

import importlib.util
import pickle
import warnings
from functools import partial

import numpy as np
from envs import HAS_VECTOR_GUARD, Arena, Scripted, Table, case

import envguard

AEC_STATE = ("rewards", "terminations", "truncations", "infos", "_cumulative_rewards")


def four_values():
    import gym

    class Four(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(3)

        def reset(self):
            return 0

        def step(self, action):
            return 0, 0.0, False, {}

    return Four()


# How to build it, and a legal action.
KINDS = {
    "single": (Scripted, 0),
    "box": (partial(Scripted, action_space=Scripted().observation_space), np.zeros(3, np.float32)),
    "parallel": (Arena, dict.fromkeys(Arena.names, 1)),
    "aec": (Table, 1),
}
if HAS_VECTOR_GUARD:
    KINDS["vector"] = (case("_vector_base").Timers, np.zeros(3, int))
if importlib.util.find_spec("gym"):
    KINDS["four values"] = (four_values, 0)


class Saboteur:
    """The places are: 0 to 4, a part of the result; 5 to 9, an entry of that part; 10, all of it; 11, the action;
    12, `agents`. For AEC, the parts are its dicts. A negative place does no harm."""

    def __init__(self, kind, options):
        make, self.legal = kind
        self.healthy, self.inner = make(), make()
        self.place, self.value = -1, None
        for name in ("reset", "step", "last", "render"):
            setattr(self.inner, name, self.answer(name))
        self.inner.render_mode = "rgb_array"
        self.env = envguard.wrap(self.inner, **options)

    def answer(self, name):
        template = getattr(self.inner, name, None)

        def method(*args, **kwargs):
            if name == "render":
                return self.value
            return self.spoil(self.healthy_result(name))

        method.__module__ = getattr(template, "__module__", None)
        method.__wrapped__ = template or method.__call__
        return method

    def healthy_result(self, name):
        healthy = self.healthy
        if name == "reset" or getattr(healthy, "agents", True) == []:
            result = healthy.reset()
            if name == "reset":
                return self.mirror(result)
        if name == "last":
            return healthy.last()
        finished = isinstance(healthy, Table) and healthy.done(healthy.agent_selection)
        return self.mirror(healthy.step(None if finished else self.legal))

    def mirror(self, result):
        for name in ("agents", "agent_selection", *AEC_STATE):
            if hasattr(self.healthy, name):
                value = getattr(self.healthy, name)
                setattr(self.inner, name, value.copy() if isinstance(value, list | dict) else value)
        return result

    def spoil(self, result):
        place, value, inner = self.place, self.value, self.inner
        if place == 12:
            inner.agents = value
        if result is None and place in range(11):
            name = (*AEC_STATE, *AEC_STATE, "agent_selection")[place]
            setattr(inner, name, {**getattr(inner, name), "player_1": value} if place in range(5, 10) else value)
        if place == 10:
            return value
        if not isinstance(result, tuple) or place not in range(10):
            return result
        parts, index = list(result), place % 5 % len(result)
        by_key = place >= 5 and isinstance(parts[index], dict)
        parts[index] = {**parts[index], next(iter(parts[index]), "action_mask"): value} if by_key else value
        return tuple(parts)

    def call(self, name, place, make):
        self.place, self.value = place, make() if place >= 0 else None
        if name == "step":
            self.env.step(self.value if place == 11 else self.legal)
        elif name != "last" or isinstance(self.inner, Table):
            getattr(self.env, name)()


def assert_survives(call, *args):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        # Some versions of NumPy warn of these operations on odd arrays, where others raise.
        warnings.filterwarnings("ignore", "elementwise comparison failed|The 'generic' unit")
        try:
            call(*args)
            found = []
        except envguard.GuardError as error:
            found = [pickle.loads(pickle.dumps(error))]
    assert {each.category for each in given} <= {envguard.GuardWarning}, given[-1].message
    for message in map(str, found + [each.message for each in given]):
        assert len(message.encode()) < 2000
        assert message.count("\n") < 12
        assert message.replace("\n", "").isprintable()
