"""Legal: SB3 trains on a SubprocVecEnv and is then run with the VecEnv's own four-value step."""

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

VERDICT = "clean"
MENTIONS = []

if __name__ == "__main__":
    venv = make_vec_env("CartPole-v1", n_envs=2, seed=0, vec_env_cls=SubprocVecEnv)
    model = PPO("MlpPolicy", venv, n_steps=32, n_epochs=2, seed=0)
    model.learn(128)

    obs = venv.reset()
    finished = np.zeros(2, int)
    for _ in range(100):
        actions, _ = model.predict(obs, deterministic=True)
        obs, rewards, dones, infos = venv.step(actions)
        finished += dones
    venv.close()
    print(model.num_timesteps, finished)
