"""The loop reads every possible agent's observation, though finished agents have left env.agents and the dicts."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

VERDICT = "fault"
MENTIONS = ["env.agents|removed|finished|terminated|dead|died|left|no longer|live agent|active agent"]


class Arena(ParallelEnv):
    metadata = {"name": "arena_v0"}
    possible_agents = ["red", "green", "blue"]
    moves = gym.spaces.Discrete(3)
    view = gym.spaces.Dict(
        {"observation": gym.spaces.Box(0, 9, (1,), np.float32), "action_mask": gym.spaces.MultiBinary(3)}
    )

    def observation_space(self, agent):
        return self.view

    def action_space(self, agent):
        return self.moves

    def see(self):
        return {
            a: {
                "observation": np.array([self.health[a]], np.float32),
                "action_mask": np.array([1, 1, self.health[a] > 2], np.int8),
            }
            for a in self.agents
        }

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.health = {"red": 3, "green": 6, "blue": 9}
        return self.see(), {a: {} for a in self.agents}

    def step(self, actions):
        for a in self.agents:
            self.health[a] -= 1
        out = {a: self.health[a] == 0 for a in self.agents}
        result = self.see(), dict.fromkeys(out, 1.0), out, dict.fromkeys(out, False), {a: {} for a in out}
        self.agents = [a for a in self.agents if not out[a]]
        return result


if __name__ == "__main__":
    env = Arena()
    obs, _ = env.reset(seed=0)
    while env.agents:
        masks = {a: obs[a]["action_mask"] for a in env.possible_agents}
        obs, rewards, ends, cuts, _ = env.step({a: env.action_space(a).sample(masks[a]) for a in env.agents})
