"""What a user's type checker sees. See scripts/test-install."""

import gymnasium
from typing_extensions import assert_type

import envguard


class Market(gymnasium.Env[float, int]):
    def __init__(self, days: int) -> None:
        self.days = days


def uses(env: gymnasium.Env[float, int]) -> None:
    assert_type(envguard.wrap(env, strict=True), gymnasium.Env[float, int])
    assert_type(envguard.guard_timesteps(env, 100), gymnasium.Env[float, int])
    assert_type(envguard.wrap(Market(5)).days, int)
    assert_type(envguard.wrap(Market)(days=5), Market)
    assert_type(envguard.check("CartPole-v1"), envguard.Report)
    envguard.wrap(env, stricter=True)  # type: ignore[call-overload]
