"""The id is registered under the main guard only, so spawned workers do not know it."""

import gymnasium as gym

VERDICT = "fault"
MENTIONS = ["regist", "worker|subprocess|child|spawn|process"]


class Corridor(gym.Env):
    observation_space = gym.spaces.Discrete(8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action else -1))
        return self.cell, float(self.cell == 7), self.cell == 7, False, {}


def build():
    return gym.make("Corridor-v0")


if __name__ == "__main__":
    gym.register("Corridor-v0", entry_point=Corridor, max_episode_steps=50)
    envs = gym.vector.AsyncVectorEnv([build, build], context="spawn")
    envs.reset(seed=0)
    print(sum(envs.step(envs.action_space.sample())[1].sum() for _ in range(200)))
    envs.close()
