"""What a user would write, or take from Gymnasium, to check every step."""

import gymnasium
import numpy as np
from gymnasium.utils.passive_env_checker import env_step_passive_checker


class Contains:
    """`contains` on the action and the observation, and `np.isfinite` on the reward. It skips a wrapper class's own
    attribute lookups, and does nothing with the answers."""

    def __init__(self, env):
        self.env, self.reset = env, env.reset

    def step(self, action):
        env = self.env
        env.action_space.contains(action)
        result = env.step(action)
        env.observation_space.contains(result[0])
        np.isfinite(result[1])
        return result


class ContainsParallel(Contains):
    def step(self, actions):
        env = self.env
        for agent, action in actions.items():
            env.action_space(agent).contains(action)
        result = env.step(actions)
        for agent, observation in result[0].items():
            env.observation_space(agent).contains(observation)
            np.isfinite(result[1][agent])
        return result


class ContainsTurns(Contains):
    def last(self):
        env = self.env
        result = env.last()
        env.observation_space(env.agent_selection).contains(result[0])
        np.isfinite(result[1])
        return result

    def step(self, action):
        env = self.env
        if action is not None:
            env.action_space(env.agent_selection).contains(action)
        env.step(action)


class PassiveEveryStep(gymnasium.Wrapper):
    def step(self, action):
        return env_step_passive_checker(self.env, action)
