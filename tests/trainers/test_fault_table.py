"""The table of faults, for SB3, RLlib and batches of tensors. Nothing here starts Ray."""

import gymnasium
import numpy as np
import pytest
import torch
from planting import assert_found, cases
from puppets import AtOnce, Batch
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from stable_baselines3.common.vec_env import VecEnv


class SB3(Batch, VecEnv):
    final_key = "terminal_observation"

    def step(self, actions):
        return VecEnv.step(self, actions)

    def step_async(self, actions):
        self.sent = actions

    def step_wait(self):
        return Batch.step(self, self.sent)

    def reset_result(self, observations, infos):
        return observations

    def step_result(self, observations, rewards, terminations, truncations, infos):
        return observations, rewards, terminations, list(infos)

    get_attr = set_attr = env_method = env_is_wrapped = None


class Tensors(Batch, gymnasium.Env):
    final_key = None

    def array(self, values):
        return torch.tensor(np.array(values))


class RLlib(AtOnce, MultiAgentEnv):
    def get_observation_space(self, agent):
        return self.space("observation_space", agent)

    def get_action_space(self, agent):
        return self.space("action_space", agent)

    def mark_end(self):
        self.terminations["__all__"] = not self.agents


PUPPETS = {"sb3": SB3, "rllib": RLlib, "tensors": Tensors}


@pytest.mark.parametrize(("fault", "interface", "moment"), list(cases(PUPPETS)))
def test_a_planted_fault(fault, interface, moment):
    assert_found(fault, PUPPETS[interface], interface, moment)
