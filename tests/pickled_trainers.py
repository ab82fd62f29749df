"""The environments inside the committed pickles that need a trainer. As in `pickled`, no name may change."""

import torch
from gymnasium import spaces
from pickled import AGENTS, HORIZON, SIZE, Batch, Batched, Core, Parallel, box
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from stable_baselines3.common.vec_env import VecEnv


class SB3(Batch, VecEnv):
    def __init__(self):
        self.num_envs, self.observation_space, self.action_space = SIZE, box(), spaces.Discrete(3)

    step = VecEnv.step

    def reset(self):
        return super().reset()[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, dones, _, _ = Batch.step(self, self.actions)
        return observations, rewards, dones, [{} for _ in dones]

    close = get_attr = set_attr = env_method = env_is_wrapped = None


class RLlib(Core, MultiAgentEnv):
    kind = "parallel"

    def __init__(self, last_steps=(HORIZON, HORIZON)):
        self.possible_agents, self.last_steps = list(AGENTS), dict(zip(AGENTS, last_steps, strict=True))
        self.agents = list(AGENTS)
        self.observation_spaces = dict.fromkeys(AGENTS, box())
        self.action_spaces = dict.fromkeys(AGENTS, spaces.Discrete(3))

    def reset(self, *, seed=None, options=None):
        return Parallel.reset(self)

    def step(self, actions):
        observations, rewards, terminateds, truncateds, infos = Parallel.step(self, actions)
        return observations, rewards, terminateds | {"__all__": not self.agents}, truncateds, infos


class Tensors(Batched):
    """A batched environment in Isaac Lab's style."""

    def look(self):
        return torch.tensor(super().look())

    def step(self, actions):
        observations, *arrays, info = super().step(actions)
        return observations, *map(torch.tensor, arrays), info
