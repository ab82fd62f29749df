"""The guard is silent on two healthy environments, and stops three mistakes."""

import threading
import types

import gymnasium
import pettingzoo
import rllib_key_in_pettingzoo
import wrapper_appends_column

import envguard


def cartpole():
    env = envguard.wrap(gymnasium.make("CartPole-v1"), strict=True)
    env.reset(seed=0)
    for _ in range(1000):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()


def tic_tac_toe():
    if hasattr(pettingzoo, "make"):
        game = pettingzoo.make("aec", "classic/tictactoe-v3")
    else:
        from pettingzoo.classic import tictactoe_v3

        game = tictactoe_v3.env()
    env = envguard.wrap(game, strict=True)
    for seed in range(20):
        env.reset(seed=seed)
        for agent in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else env.action_space(agent).sample(observation["action_mask"]))


def factory_with_a_lock():
    config = types.SimpleNamespace(env_id="CartPole-v1", log_lock=threading.Lock())
    envguard.check_vectorizable(lambda: gymnasium.make(config.env_id))


if __name__ == "__main__":
    for title, scene in {
        "CartPole, 1,000 steps": cartpole,
        "PettingZoo's tic-tac-toe, 20 games": tic_tac_toe,
        "A wrapper that appends a column": wrapper_appends_column.main,
        "A multi-agent environment with a key from RLlib": rllib_key_in_pettingzoo.main,
        "A factory that holds a lock": factory_with_a_lock,
    }.items():
        print(f"\n== {title}")
        try:
            scene()
            print("The guard had nothing to say.")
        except envguard.GuardError as error:
            print(f"envguard.GuardError: {error}")
