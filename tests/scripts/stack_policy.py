"""The config, copied from another task, sizes the network for 23 inputs while the environment's observation has 41."""

import gymnasium as gym
import numpy as np
import torch

VERDICT = "fault"
MENTIONS = ["obs", "41", "23"]

CONFIG = {"state_dim": 23, "action_dim": 3, "hidden": 64}


class Blocks(gym.Env):
    observation_space = gym.spaces.Box(-5, 5, (41,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (3,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 41).astype(np.float32)
        return self.x.copy(), {}

    def step(self, action):
        self.x[:3] = np.clip(self.x[:3] + 0.1 * action, -5, 5)
        return self.x.copy(), -float(np.abs(self.x[:3]).sum()), False, False, {}


if __name__ == "__main__":
    net = torch.nn.Sequential(
        torch.nn.Linear(CONFIG["state_dim"], CONFIG["hidden"]),
        torch.nn.ReLU(),
        torch.nn.Linear(CONFIG["hidden"], CONFIG["action_dim"]),
        torch.nn.Tanh(),
    )
    env = Blocks()
    x, _ = env.reset(seed=0)
    for _ in range(50):
        with torch.no_grad():
            action = net(torch.as_tensor(x)[None])[0].numpy()
        x, reward, terminated, truncated, _ = env.step(action)
