"""Channel-last frames are fed to a torch network that reads the first axis as channels; the transposing wrapper is missing."""

import gymnasium as gym
import numpy as np
import torch

VERDICT = "fault"
MENTIONS = [
    "transpose|permute|channel-last|channels-last|channel last|channels last|channel-first|channels-first|channel first|channels first|hwc|chw"
]


class Arcade(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (84, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def screen(self):
        return self.np_random.integers(0, 256, (84, 64, 3), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.screen(), {}

    def step(self, action):
        return self.screen(), float(action == 1), False, False, {}


env = Arcade()
net = torch.nn.Sequential(
    torch.nn.Conv2d(env.observation_space.shape[0], 8, 8, 4),
    torch.nn.ReLU(),
    torch.nn.AdaptiveAvgPool2d(1),
    torch.nn.Flatten(),
    torch.nn.Linear(8, 4),
)
frame, _ = env.reset(seed=0)
for _ in range(20):
    q = net(torch.as_tensor(frame, dtype=torch.float32)[None] / 255)
    frame, reward, terminated, truncated, _ = env.step(q.argmax().item())
