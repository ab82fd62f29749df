"""Environments with many agents, who share their spaces and end or are born as in a normal environment."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv

OBSERVATIONS, ACTIONS = Box(-np.inf, np.inf, (18,), np.float32), Discrete(5)
LIVE = 10


class Crowd:
    metadata = {"name": "crowd"}

    def __init__(self, count):
        self.possible_agents = [f"agent_{index}" for index in range(count)]

    def observation_space(self, agent):
        return OBSERVATIONS

    def action_space(self, agent):
        return ACTIONS

    def observe(self, agent):
        return np.zeros(18, np.float32)


class Turns(Crowd, AECEnv):
    """In the last cycle each agent is truncated by its own move or, if `together`, all are by the last move."""

    def __init__(self, count, cycles, together=False):
        super().__init__(count)
        self.cycles, self.together = cycles, together

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.moves, self.agent_selection = 0, self.agents[0]

    def step(self, action):
        agent, count = self.agent_selection, len(self.possible_agents)
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[agent] = 0.0
        self._clear_rewards()
        self.rewards[agent] = 1.0
        self.moves += 1
        if not self.together:
            self.truncations[agent] = self.moves > (self.cycles - 1) * count
        elif self.moves == self.cycles * count:
            self.truncations = dict.fromkeys(self.agents, True)
        self.agent_selection = self.agents[self.moves % count]
        self._accumulate_rewards()


class Parallel(Crowd, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return self.observations_and_infos(self.agents)

    def step(self, actions):
        return self.result(self.agents)

    def observations_and_infos(self, agents):
        return {agent: self.observe(agent) for agent in agents}, {agent: {} for agent in agents}

    def result(self, agents, ended=None):
        observations, infos = self.observations_and_infos(agents)
        terminations = {agent: agent == ended for agent in agents}
        return observations, dict.fromkeys(agents, 1.0), terminations, dict.fromkeys(agents, False), infos


class Births(Parallel):
    """On each step the oldest agent ends and one is born."""

    def reset(self, seed=None, options=None):
        self.agents, self.born = self.possible_agents[:LIVE], LIVE
        return self.observations_and_infos(self.agents)

    def step(self, actions):
        everyone = [*self.agents, self.possible_agents[self.born]]
        self.agents, self.born = everyone[1:], self.born + 1
        return self.result(everyone, ended=everyone[0])
