"""The wrapper of worker_dies_building.py."""

import gymnasium

args = None  # set by the training script


class ScaledReward(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.scale = args.reward_scale

    def reward(self, reward):
        return reward * self.scale
