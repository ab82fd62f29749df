"""Environments that do no work, so that only the checks around them take time."""

import copy
import itertools

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from pettingzoo import AECEnv, ParallelEnv

HORIZON = 1000  # steps from one reset to the next, as in MuJoCo
PERIOD = 200  # steps in the episode of a sub-environment


def sampler(space, keeps_array=False):
    """A function that gives a new copy of one observation, as a real environment builds a new array."""
    space.seed(0)
    sample = space.sample()
    if keeps_array:
        return lambda: sample
    if isinstance(sample, dict):
        return lambda: {key: part.copy() for key, part in sample.items()}
    return sample.copy


class Single(gymnasium.Env):
    def __init__(self, observation_space, action_space, keeps_array=False):
        self.observation_space, self.action_space = observation_space, action_space
        # The time to copy a frame depends on where it lies in memory, so each episode takes it from another place.
        self.samplers = itertools.cycle([sampler(observation_space, keeps_array) for _ in range(17)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.look = 0, next(self.samplers)
        return self.look(), {}

    def step(self, action):
        self.clock += 1
        return self.look(), 1.0, False, self.clock == HORIZON, {}


class Masked(Single):
    """For two actions. The mask changes on each step, and always allows action 1."""

    masks = np.int8([1, 1]), np.int8([0, 1])

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": self.masks[0].copy()}

    def step(self, action):
        self.clock += 1
        return self.look(), 1.0, False, self.clock == HORIZON, {"action_mask": self.masks[self.clock % 2].copy()}


class Agents:
    metadata = {"name": "idle"}

    def __init__(self, count, observation_space, action_space):
        self.possible_agents = [f"agent_{index}" for index in range(count)]
        self.seen = {agent: copy.deepcopy(observation_space) for agent in self.possible_agents}
        self.moves = {agent: copy.deepcopy(action_space) for agent in self.possible_agents}
        self.look = sampler(observation_space)

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.moves[agent]


class Parallel(Agents, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return {agent: self.look() for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.agents
        rewards, flags = dict.fromkeys(agents, 1.0), dict.fromkeys(agents, False)
        return {agent: self.look() for agent in agents}, rewards, flags, flags.copy(), {agent: {} for agent in agents}


class Turns(Agents, AECEnv):
    """Each move pays the mover."""

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.seat, self.agent_selection = 0, self.agents[0]

    def observe(self, agent):
        return self.look()

    def step(self, action):
        self.rewards[self.agents[self.seat - 1]] = 0.0
        self.rewards[self.agent_selection] = self._cumulative_rewards[self.agent_selection] = 1.0
        self.seat = (self.seat + 1) % len(self.agents)
        self.agent_selection = self.agents[self.seat]


class Vector(VectorEnv):
    """The episodes are staggered, so that in a large batch some end on every step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, count, observation_space, action_space):
        self.num_envs = count
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, count)
        self.action_space = batch_space(action_space, count)
        self.look = sampler(self.observation_space)
        self.endings = [np.arange(count) * 3 % PERIOD == tick for tick in range(PERIOD)]
        self.rewards = [(~ended).astype(np.float64) for ended in self.endings]
        self.unset = np.zeros(count, bool)

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return self.look(), {}

    def step(self, actions):
        self.clock = (self.clock + 1) % PERIOD
        return self.look(), self.rewards[self.clock - 1], self.unset, self.endings[self.clock], {}


def sb3_vector(count, observation_space, action_space):
    from stable_baselines3.common.vec_env import VecEnv

    inner = Vector(count, observation_space, action_space)
    infos = [{} for _ in range(count)]

    class Idle(VecEnv):
        def reset(self):
            return inner.reset()[0]

        def step_async(self, actions):
            pass

        def step_wait(self):
            observations, rewards, _, dones, _ = inner.step(None)
            return observations, rewards, dones, infos

        def get_attr(self, attr_name, indices=None):
            return [None] * count

        close = set_attr = env_method = env_is_wrapped = None

    return Idle(count, observation_space, action_space)
