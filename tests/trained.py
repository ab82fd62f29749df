"""Environments for real trainers, each with a fault that can be planted. Workers import them from here."""

import os

import gymnasium
import numpy as np
from envs import Arena
from gymnasium import spaces


class Track(gymnasium.Env):
    def __init__(self, config=None, nan_at=None, continuous=False, horizon=10):
        self.observation_space = spaces.Box(-1, 1, (3,), np.float32)
        self.action_space = spaces.Box(-0.3, 0.7, (8,), np.float32) if continuous else spaces.Discrete(3)
        self.nan_at, self.horizon = (config or {}).get("nan_at", nan_at), horizon

    def look(self):
        return self.np_random.uniform(-1, 1, 3).astype(np.float32) * np.float32(
            "nan" if self.clock == self.nan_at else 1
        )

    def action_masks(self):
        return np.array([True, True, False])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.look(), {}

    def step(self, action):
        self.clock += 1
        return self.look(), float(np.sum(action)), False, self.clock == self.horizon, {}


class Dying(Track):
    def step(self, action):
        return os._exit(5) if action == 2 else super().step(action)


class Goals(gymnasium.ObservationWrapper):
    def __init__(self, horizon):
        super().__init__(Track(horizon=horizon))
        self.observation_space = spaces.Dict(
            dict.fromkeys(["observation", "achieved_goal", "desired_goal"], self.env.observation_space)
        )

    def observation(self, observation):
        return dict.fromkeys(self.observation_space, observation)

    def compute_reward(self, achieved, desired, info):
        return np.zeros(len(achieved), np.float32)


class Teams(Arena):
    def __init__(self, nan_at=None):
        super().__init__()
        self.nan_at = nan_at

    def look(self, agent):
        return super().look(agent) * np.float32("nan" if self.clock == self.nan_at else 1)
