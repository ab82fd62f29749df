import numpy as np
import pytest
from envs import error_of

import envguard

gym = pytest.importorskip("gym")
IS_NEW = gym.__version__.startswith("0.26")


class Four(gym.Env):
    observation_space = gym.spaces.Dict({"at": gym.spaces.Box(0, 9, (1,), np.float32)})
    action_space = gym.spaces.Discrete(2)
    nan_at = None

    def reset(self):
        self.at = 0
        return {"at": np.float32([0])}

    def step(self, action):
        self.at += 1
        return {"at": np.float32([np.nan if self.at == self.nan_at else self.at])}, 0.0, self.at == 3, {}


class HalfPorted(Four):
    def reset(self, *, seed=None, options=None):
        return super().reset(), {}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_installed_versions_own_cartpole_is_quiet():
    env = envguard.wrap(gym.make("CartPole-v1", **({"disable_env_checker": True} if IS_NEW else {})), strict=True)
    assert gym.Wrapper in type(env).__bases__
    env.reset()
    while not env.step(0)[2]:
        pass
    assert error_of(env.step, 0).code == "order.step_after_done"


def test_four_values_are_held_to_their_own_contract():
    env = envguard.wrap(Four())
    env.reset()
    assert len(env.step(0)) == 4
    assert error_of(env.step, 2).code == "action.range"
    env.nan_at = 2
    error = error_of(env.step, 0)
    assert error.violation.path == "observation['at'][0]"
    assert error_of(envguard.replay, error, type("Broken", (Four,), {"nan_at": 2})).code == "obs.nan"


def test_a_reset_with_a_seed_promises_five_values():
    env = envguard.wrap(HalfPorted())
    env.reset(seed=0)
    assert error_of(env.step, 0).code == "result.length"


def test_check_vectorizable_takes_their_factories():
    assert envguard.check_vectorizable(Four, backend="fork").violations == ()
