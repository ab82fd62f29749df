"""Levels, warnings, callbacks, and the guards of one family."""

import itertools
import warnings

import numpy as np
import pytest
from envs import BOX, Arena, Scripted, Table, error_of, started, turn

import envguard

OUTSIDE = np.float32([5, 0, 0])


def level_of(value, env):
    env.reset()
    env.unwrapped.next["observation"] = value
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        try:
            env.step(0)
        except envguard.GuardError:
            return "error"
    return "warning" if given else None


def levels(**options):
    """Of obs.bounds, a warning by default, and of obs.nan, an error."""
    return tuple(level_of(value, envguard.wrap(Scripted(), **options)) for value in (OUTSIDE, OUTSIDE * np.nan))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("warning", "error")),
        ({"strict": True}, ("error", "error")),
        ({"strict": True, "warn": ["obs.bounds"]}, ("warning", "error")),
        ({"ignore": "obs"}, (None, None)),
        ({"ignore": ["obs"], "error": ["obs.bounds"]}, ("error", None)),
        ({"warn": ["all"], "ignore": ["obs.bounds"]}, (None, "warning")),
        ({"select": ["obs.nan"]}, (None, "error")),
        ({"select": ["obs.nan"], "ignore": ["obs"]}, (None, "error")),
        ({"select": ["reward"], "error": ["all"]}, (None, None)),
    ],
)
def test_the_most_specific_entry_wins(options, expected):
    assert levels(**options) == expected


@pytest.mark.parametrize(
    ("mode", "options", "expected"),
    [
        ("warn", {"strict": True}, ("warning", "warning")),
        ("STRICT", {"warn": ["obs"]}, ("error", "error")),
        ("strict", {"ignore": ["obs.bounds"]}, (None, "error")),
    ],
)
def test_the_variable_overrides(monkeypatch, mode, options, expected):
    monkeypatch.setenv("ENVGUARD", mode)
    assert levels(**options) == expected


def test_off_returns_the_environment_itself(monkeypatch):
    monkeypatch.setenv("ENVGUARD", "off")
    env, counter = Scripted(), envguard.StepCounter(1)
    assert envguard.wrap(env) is envguard.guard_order(env) is env
    counter.step()
    counter.step()
    monkeypatch.setenv("ENVGUARD", "of")
    with pytest.raises(ValueError, match="off, warn or strict"):
        envguard.wrap(env)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"ignore": ["obs.bound"]}, ValueError, "Did you mean 'obs.bounds'"),
        ({"ignore": ["obs"], "warn": ["obs"]}, ValueError, "more than one"),
        ({"warn": [5]}, TypeError, "codes or families"),
        ({"rules": [5]}, TypeError, "rules takes functions"),
        ({"on_violation": "log"}, TypeError, "on_violation"),
        ({"max_episode_steps": 0}, ValueError, "1 or more"),
        ({"save_to": True}, TypeError, "folder"),
    ],
)
def test_misuse(options, kind, words):
    with pytest.raises(kind, match=words):
        envguard.wrap(Scripted(), **options)


@pytest.mark.parametrize("test_number", [1, 2])
def test_many_copies_warn_once_at_the_users_line_and_again_in_the_next_test(test_number):
    with pytest.warns(envguard.GuardWarning) as given:
        for env in [started() for _ in range(64)] * 2:
            env.next["observation"] = OUTSIDE
            env.step(0)
    assert [each.filename for each in given] == [__file__]


def test_on_violation_hears_of_each_error_and_each_first_warning():
    heard = []
    env = started(on_violation=heard.append)
    with pytest.warns(envguard.GuardWarning):
        for _ in range(3):
            env.next["observation"] = OUTSIDE
            env.step(0)
    errors = [error_of(env.step, 9) for _ in range(2)]
    assert [violation.code for violation in heard] == ["obs.bounds", "action.range", "action.range"]
    assert heard[-1] == errors[-1].violation


def test_rules():
    def no_debt(transition):
        return f"{transition.reward} at step {transition.step}" if transition.reward < 0 else None

    env = started(rules=[no_debt])
    env.next["reward"] = -2.0
    error = error_of(env.step, 0)
    assert str(error).startswith("[rule.failed] no_debt: -2.0 at step 2")


def test_rules_see_what_each_interface_gives():
    seen = []
    parallel, aec = envguard.wrap(Arena(), rules=[seen.append]), envguard.wrap(Table(), rules=[seen.append])
    parallel.reset()
    parallel.step(dict.fromkeys(parallel.agents, 2))
    aec.reset()
    turn(aec, 3)
    assert seen[0].reward == dict.fromkeys(Arena.names, 2.0)
    assert (seen[1].agent, seen[1].action, seen[1].step, seen[1].observation.shape) == ("player_0", 3, 1, (3,))


@pytest.mark.parametrize("option", ["rules", "on_violation"])
def test_an_exception_from_a_callback_passes_through(option):
    env = envguard.wrap(Scripted(), **{option: lambda value: 1 / 0})
    env.reset()
    with pytest.raises(ZeroDivisionError):
        env.step(0 if option == "rules" else 9)


FAMILIES = {
    "episode": lambda env: envguard.guard_timesteps(env, 1),
    "obs": envguard.guard_observations,
    "action": envguard.guard_actions,
    "order": envguard.guard_order,
    "agents": envguard.guard_agents,
}


def caught_by(guards):
    def attempt(prepare, action=0):
        env = Scripted()
        for guard in guards:
            env = guard(env)
        try:
            prepare(env)
            env.step(action)
        except envguard.GuardError as error:
            return error.code.partition(".")[0]
        return None

    def bad_observation(env):
        env.reset()
        env.next["observation"] = None

    faults = [
        (lambda env: None,),
        (bad_observation,),
        (lambda env: env.reset(), 9),
        (lambda env: (env.reset(), env.step(0)),),
    ]
    return {attempt(*fault) for fault in faults} - {None}


@pytest.mark.parametrize("family", ["episode", "obs", "action", "order"])
def test_a_family_guard_checks_its_family_only(family):
    assert caught_by([FAMILIES[family]]) == {family}


def test_family_guards_stack_in_any_order():
    for guards in itertools.islice(itertools.permutations(FAMILIES.values()), 0, None, 17):
        assert caught_by(guards) == {"episode", "obs", "action", "order"}


def test_guard_agents():
    env = envguard.guard_agents(Arena())
    env.reset()
    env.step(dict.fromkeys(env.agents, 99))
    assert error_of(env.step, {}).code == "agents.missing_action"


def test_levels_stay_within_the_family():
    env = envguard.guard_observations(Scripted(BOX), error=["all"])
    assert level_of(OUTSIDE, env) == "error"
    env.step(9)


def test_guarding_twice_is_harmless():
    assert level_of(OUTSIDE * np.nan, envguard.wrap(envguard.wrap(Scripted(), ignore=["obs"]))) is None
    env = envguard.wrap(started())
    env.reset()
    env.next["observation"] = OUTSIDE
    with pytest.warns(envguard.GuardWarning) as given:
        env.step(0)
    assert len(given) == 1
