"""A guard changes nothing, and is a real wrapper of the same kind."""

import copy
import inspect
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo.test
import pytest
from envs import Arena, Scripted, Table, error_of, game, started, turn
from gymnasium.utils.env_checker import check_env
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

import envguard

pytestmark = pytest.mark.filterwarnings("ignore:.*(WARN|bservation|agents|render|NumPy)")


def test_the_stock_checkers_pass():
    check_env(envguard.wrap(gymnasium.make("CartPole-v1"), strict=True), skip_render_check=True)
    pettingzoo.test.api_test(envguard.wrap(game("tictactoe_v3"), strict=True), 100)
    pettingzoo.test.parallel_api_test(envguard.wrap(game("rps_v2", "parallel"), strict=True), 100)


@pytest.mark.parametrize(
    ("make", "base"), [(Scripted, gymnasium.Wrapper), (Arena, BaseParallelWrapper), (Table, BaseWrapper)]
)
def test_attributes_are_those_of_the_environment(make, base):
    inner = make()
    env = envguard.wrap(inner)
    assert base in type(env).__bases__
    assert env.unwrapped is inner
    env.level, env._private, env.metadata = 5, 6, {"name": "other"}
    assert (inner.level, inner._private, inner.metadata) == (5, 6, {"name": "other"})
    inner.level = 7
    assert env.level == 7
    assert "level" in dir(env)
    del env.level
    assert not hasattr(env, "level")


def test_set_wrapper_attr_and_set_attr_reach_the_environment():
    envs = gymnasium.vector.SyncVectorEnv([envguard.wrap(Scripted)] * 2)
    envs.set_attr("level", [1, 2])
    assert [env.unwrapped.level for env in envs.envs] == [1, 2]
    if hasattr(gymnasium.Wrapper, "set_wrapper_attr"):
        stack = envguard.wrap(gymnasium.wrappers.TimeLimit(envs.envs[0].unwrapped, 5))
        stack.set_wrapper_attr("level", 9)
        assert stack.unwrapped.level == stack.get_wrapper_attr("level") == 9


def test_a_patched_step_that_calls_the_old_one():
    env = started()
    original = env.step
    env.step = lambda action: original(action + 1)
    env.step(1)
    assert env.actions[-1] == 2


def test_the_same_objects_go_in_and_come_out():
    env = started()
    result, action = (env.observation_space.sample(), 0.0, False, False, {}), np.array(1)
    env.next["result"] = result
    assert env.step(action) is result
    assert env.actions[-1] is action


def test_reset_gets_just_the_arguments_that_it_was_given():
    class NoArguments(gymnasium.Wrapper):
        def reset(self):
            return self.env.reset()

    env = envguard.wrap(NoArguments(Scripted()))
    assert env.reset()[1] == {}
    assert {"seed", "options"} <= inspect.signature(env.reset).parameters.keys()


def test_a_seeded_run_is_identical_and_no_generator_is_made():
    def run(env):
        env.action_space.seed(1)
        seen = [env.reset(seed=1)[0]]
        for _ in range(200):
            observation, _, terminated, _, _ = env.step(env.action_space.sample())
            seen.append(env.reset()[0] if terminated else observation)
        return np.stack(seen).tobytes()

    assert run(envguard.wrap(gymnasium.make("CartPole-v1"))) == run(gymnasium.make("CartPole-v1"))
    env = envguard.wrap(Scripted())
    env.reset()
    error_of(env.step, 9)
    assert env.unwrapped._np_random is env.action_space._np_random is None


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_from_where_it_was_and_still_checks(clone):
    single, parallel, aec = (envguard.wrap(env) for env in (gymnasium.make("CartPole-v1"), Arena(), Table()))
    for env in (single, parallel, aec):
        env.reset(seed=0)
    twin = clone(single)
    assert np.array_equal(twin.step(1)[0], single.step(1)[0])
    assert error_of(twin.step, 2).violation.step == 2
    assert error_of(clone(parallel).step, dict.fromkeys(Arena.names, 9)).code == "action.range"
    twin = clone(aec)
    turn(twin)
    assert (twin.agent_selection, aec.agent_selection) == ("player_1", "player_0")
    assert error_of(twin.step, 9).code == "action.range"


@pytest.mark.parametrize("guard", [envguard.wrap, envguard.guard_timesteps])
def test_the_spec_builds_the_same_guard(guard):
    spec = guard(gymnasium.make("CartPole-v1"), max_episode_steps=2, on_violation=print).spec
    assert spec.additional_wrappers[-1].entry_point == "envguard:GymGuard"
    env = gymnasium.make(type(spec).from_json(spec.to_json()))
    env.reset(seed=0)
    env.step(0)
    env.step(1)
    assert error_of(env.step, 0).code == "episode.too_long"


def test_a_guarded_factory_takes_arguments_and_can_be_pickled():
    factory = pickle.loads(pickle.dumps(envguard.wrap(Scripted, max_episode_steps=1)))
    env = factory(action_space=gymnasium.spaces.Discrete(9))
    env.reset()
    env.step(8)
    assert error_of(env.step, 8).code == "episode.too_long"


class Duck:
    def reset(self): ...
    def step(self, action): ...


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("CartPole-v1", "gymnasium.make"),
        (None, "return statement"),
        ([], "one by one"),
        (type("Stepper", (), {"step": print})(), "both reset"),
        (int, "no step"),
        (np, "module"),
    ],
)
def test_what_is_no_environment(value, words):
    with pytest.raises(TypeError, match=words):
        envguard.wrap(value)


def test_a_factory_that_returns_no_environment():
    with pytest.raises(TypeError, match="must return an environment"):
        envguard.wrap(lambda: 5)()


def test_an_error_survives_being_pickled_and_raised_again():
    error = error_of(started(rules=[lambda transition: None]).step, 9)
    for twin in (pickle.loads(pickle.dumps(error)), type(error)(error), copy.deepcopy(error)):
        assert (twin.violation, twin.args) == (error.violation, (str(error),))
        assert twin._episode.actions[-1] == 9
    assert envguard.GuardError(str(error)).code == "action.range"


def test_importing_envguard_imports_no_trainer_and_exports_little():
    script = "import sys, envguard as e; e.wrap; print(*sys.modules); print(*[n for n in dir(e) if n[0] != '_'])"
    modules, names = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert not {"torch", "ray", "stable_baselines3", "pettingzoo", "gym", "jax"} & set(modules.split())
    assert names.split() == sorted(envguard.__all__)
    assert all(hasattr(envguard, name) for name in envguard.__all__)


@pytest.mark.parametrize("make", [Scripted, Arena, Table])
def test_wrapping_leaves_the_attributes_as_they_were(make):
    env = make()
    held, before = vars(env), [(name, id(value)) for name, value in vars(env).items()]
    envguard.wrap(env)
    assert vars(env) is held
    assert [(name, id(value)) for name, value in held.items()] == before
