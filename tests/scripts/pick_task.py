"""A method of the environment is called on the wrapper gym.make returns, which no longer forwards attributes."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["unwrapped|get_wrapper_attr|forward|inner env|base env|underlying|wrapped env"]


class Pick(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (3,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (3,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.item = ["cup", "spoon"][self.np_random.integers(2)]
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.clip(action, -1, 1), 0.0, False, False, {}

    def task_text(self):
        return f"lift the {self.item}"


gym.register("Pick-v0", entry_point=Pick, max_episode_steps=20)
env = gym.make("Pick-v0")
obs, info = env.reset(seed=0)
print("task:", env.task_text())
truncated = False
while not truncated:
    obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
