"""The loop reads infos["final_observation"], which Gymnasium 1.x renamed to final_obs."""

import gymnasium as gym
import numpy as np

VERDICT = "fault"
MENTIONS = [
    "renamed|autoreset|auto-reset|final_obs'|final_obs\"|final_obs`|final_obs,|final_obs.|final_obs)|final_obs in|final_obs is|final_obs and"
]


def make_env():
    return gym.wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1"))


if __name__ == "__main__":
    envs = gym.vector.SyncVectorEnv([make_env], autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    envs.action_space.seed(1)
    obs, _ = envs.reset(seed=1)
    replay = []
    for global_step in range(1000):
        actions = envs.action_space.sample()
        following, rewards, terminations, truncations, infos = envs.step(actions)
        stored = following.copy()
        for i in np.flatnonzero(truncations):
            stored[i] = infos["final_observation"][i]
        replay.append((obs, actions, rewards, stored, terminations))
        obs = following
    envs.close()
