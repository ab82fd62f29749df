"""The saved model was trained on an earlier version of the environment with 15 observation values; it now gives 12."""

import io

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

VERDICT = "fault"
MENTIONS = ["trained|saved|loaded|checkpoint|built|different env|another env|other env"]


class Gripper(gym.Env):
    def __init__(self, with_tip=False):
        self.size = 15 if with_tip else 12
        self.observation_space = gym.spaces.Box(-1, 1, (1, self.size), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (6,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros((1, self.size), np.float32)
        return self.x.copy(), {}

    def step(self, action):
        self.x[0, :6] = np.clip(self.x[0, :6] + 0.1 * action, -1, 1)
        return self.x.copy(), float(self.x[0, 0]), False, False, {}


if __name__ == "__main__":
    archive = io.BytesIO()
    PPO("MlpPolicy", Gripper(with_tip=True), n_steps=64, n_epochs=1, seed=0).learn(64).save(archive)
    archive.seek(0)

    model = PPO.load(archive)
    env = Gripper()
    obs, _ = env.reset(seed=0)
    for _ in range(50):
        obs, reward, terminated, truncated, _ = env.step(model.predict(obs)[0])
