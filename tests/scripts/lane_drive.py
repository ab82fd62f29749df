"""The environment's step() returns the old four values, and the TimeLimit added by gym.make expects five."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = ["step", "truncated|old api|old gym|old step|old four|old-style|legacy"]


class Lane(gym.Env):
    observation_space = gym.spaces.Box(-50, 50, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.car = np.zeros(2, np.float32)
        return self.car.copy(), {}

    def step(self, action):
        self.car += 0.1 * np.asarray(action, np.float32)
        done = bool(abs(self.car[1]) > 2)
        return self.car.copy(), float(self.car[0]), done, {}


gym.register("Lane-v0", entry_point=Lane, max_episode_steps=100)

if __name__ == "__main__":
    env = gym.make("Lane-v0")
    env.reset(seed=0)
    for _ in range(100):
        obs, reward, ended, cut, info = env.step(np.array([1, 0], np.float32))
        if ended or cut:
            break
