"""After moving to several environment copies, done is an array with one flag each, but the loop still tests it as one bool."""

from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env

VERDICT = "fault"
MENTIONS = ["done|terminated|flag", "vec|per env|per-env|each env|copies|batch|sub-env"]

COPIES = 3

train_env = make_vec_env("CartPole-v1", n_envs=COPIES, seed=0)
test_env = make_vec_env("CartPole-v1", n_envs=COPIES, seed=10)
model = A2C("MlpPolicy", train_env, seed=0)

for round_number in range(2):
    model.learn(90)
    obs = test_env.reset()
    done, total = False, 0.0
    while not done:
        action, _ = model.predict(obs)
        obs, reward, done, info = test_env.step(action)
        total += reward
    print(round_number, total)
