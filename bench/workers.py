"""check_vectorizable against starting, stepping and closing a spawned AsyncVectorEnv. Workers import this script."""

import statistics

import gymnasium
from timing import interleaved


def make():
    return gymnasium.make("CartPole-v1")


def real():
    envs = gymnasium.vector.AsyncVectorEnv([make] * 2, context="spawn")
    envs.reset(seed=0)
    for _ in range(200):
        envs.step(envs.action_space.sample())
    envs.close()


if __name__ == "__main__":
    import envguard

    times = interleaved({"bare": real, "check": lambda: envguard.check_vectorizable(make)}, 10)
    bare, check = (statistics.median(each) for each in times.values())
    print(f"check_vectorizable: {check:.2f} s; AsyncVectorEnv: {bare:.2f} s; ratio {check / bare:.2f}")
