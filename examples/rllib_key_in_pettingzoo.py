"""A ParallelEnv adds RLlib's "__all__" key to its flags.

Without envguard, parallel_api_test stops with KeyError: '__all__', or passes.
"""

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

import envguard


class Convoy(ParallelEnv):
    metadata = {"name": "convoy_v0"}
    possible_agents = ["lead", "tail"]
    space = Discrete(2)

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return self.space

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        flags = dict.fromkeys(self.agents, False) | {"__all__": False}
        return dict(actions), dict.fromkeys(self.agents, 1.0), flags, flags, {agent: {} for agent in self.agents}


def main():
    env = envguard.wrap(Convoy())
    env.reset(seed=0)
    env.step({"lead": 1, "tail": 0})


if __name__ == "__main__":
    main()
