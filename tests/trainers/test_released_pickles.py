"""The guards for trainers that each release pickled still load, and go on working. Nothing here starts Ray."""

import numpy as np
import pytest
from envs import error_of
from pickled import run, step
from pickled_trainers import SB3, RLlib
from unpickling import (  # noqa: F401
    DUPLICATES,
    STAGES,
    assert_duplicate_goes_on,
    assert_goes_on,
    assert_in_the_middle,
    load,
    path_of,
    place_of,
    release,
    since,
)

import envguard

pytestmark = pytest.mark.usefixtures("release")

GUARDS = [("sb3", "SB3Guard"), ("rllib", "RLlibGuard"), ("tensors", "GymGuard")]


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("name", "guard"), GUARDS)
def test_a_guard_goes_on_where_it_was(name, guard, stage):
    assert_goes_on(name, guard, stage)


@pytest.mark.parametrize("duplicate", DUPLICATES)
@pytest.mark.parametrize(("name", "guard"), GUARDS)
def test_a_loaded_guard_can_be_copied_and_pickled_again(name, guard, duplicate):
    assert_duplicate_goes_on(name, duplicate)


def test_an_sb3_guard_still_passes_for_what_it_wraps():
    assert isinstance(load("sb3-middle"), SB3)


def test_the_limit_is_kept():
    assert place_of(step, run(load("sb3-limit"), 1)) == ("episode.too_long", 2, 4)


def test_a_step_that_was_sent_is_checked_when_it_arrives():
    env = load("sb3-waiting")
    env.pay = np.nan
    assert place_of(env.step_wait) == ("reward.nan", 2, 3)


def test_a_finished_rllib_agent_is_remembered():
    with pytest.warns(envguard.GuardWarning, match="agents.finished_action"):
        load("rllib-finished").step({"a": 1, "b": 1})
    assert_in_the_middle("rllib-finished")


def test_the_latest_rllib_mask_still_holds():
    assert error_of(step, load("rllib-mask"), 2).code == "action.masked"


@since("0.2.0")
def test_an_rllib_episode_replays():
    for source in (load("error-rllib"), path_of("error-rllib.json")):
        assert place_of(envguard.replay, source, RLlib)[::2] == ("action.range", 3)
