"""A multi-agent PettingZoo environment is handed straight to SB3, without converting it to a vector environment."""

from mpe2 import simple_spread_v4
from stable_baselines3 import DQN

VERDICT = "fault"
MENTIONS = ["supersuit|vec_env|vecenv|single-agent|single agent|multi-agent|multiagent|multi agent"]

STEPS = 500


def train():
    env = simple_spread_v4.parallel_env(N=3, max_cycles=25)
    model = DQN("MlpPolicy", env, buffer_size=2000, learning_starts=100, seed=0)
    model.learn(total_timesteps=STEPS)
    return model


if __name__ == "__main__":
    trained = train()
    print("steps", trained.num_timesteps)
