"""The guard on real environments and in a real training run, and the one-off costs."""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial

import ale_py
import gymnasium
import mpe2  # noqa: F401 (it registers its games)
import pettingzoo
import torch
from stable_baselines3 import PPO
from timing import extra, interleaved

import envguard

gymnasium.register_envs(ale_py)


def play(env, actions):
    """Resets count too, so short episodes show their cost."""
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if not env.agents if isinstance(terminated, dict) else terminated or truncated:
            env.reset()


def slowdown(name, make, count):
    bare = make()
    if hasattr(bare, "possible_agents"):
        actions = [{agent: bare.action_space(agent).sample() for agent in bare.possible_agents} for _ in range(count)]
    else:
        bare.action_space.seed(0)
        actions = [bare.action_space.sample() for _ in range(count)]
    times = interleaved(
        {"bare": partial(play, bare, actions), "guard": partial(play, envguard.wrap(make()), actions)}, 10
    )
    step, more = statistics.median(times["bare"]) / count * 1e6, extra(times, "guard") / count * 1e6
    print(f"| {name} | {step:.0f} | {more:.1f} | {more / step:.1%} |", flush=True)


class Stopwatch(gymnasium.Wrapper):
    seconds = 0.0

    def timed(self, call, *args, **kwargs):
        start = time.perf_counter()
        result = call(*args, **kwargs)
        self.seconds += time.perf_counter() - start
        return result

    def reset(self, **kwargs):
        return self.timed(self.env.reset, **kwargs)

    def step(self, action):
        return self.timed(self.env.step, action)


def share_of_ppo(cover):
    """The time between two stopwatches, since whole runs differ by more than the guard takes."""
    inner = Stopwatch(gymnasium.make("CartPole-v1"))
    outer = Stopwatch(cover(inner))
    model = PPO("MlpPolicy", outer, seed=0, device="cpu")
    start = time.perf_counter()
    model.learn(10_240)
    return (outer.seconds - inner.seconds) / (time.perf_counter() - start)


def resets(env):
    for _ in range(100):
        env.reset()


def import_time(statement):
    """With compiled bytecode, as after an install."""
    script = f"import gymnasium, time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.check_output, [sys.executable, "-E", "-X", f"pycache_prefix={cache}", "-c", script])
        return statistics.median(float(run()) for _ in range(11)) * 1e3


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print("| Environment | Bare step, µs | Guard, µs | Slowdown |\n|" + " --- |" * 4)
    slowdown("CartPole-v1", partial(gymnasium.make, "CartPole-v1"), 1000)
    slowdown("HalfCheetah-v5", partial(gymnasium.make, "HalfCheetah-v5"), 300)
    slowdown("ALE/Pong-v5", partial(gymnasium.make, "ALE/Pong-v5"), 100)
    slowdown("`simple_spread`, Parallel", partial(pettingzoo.make, "parallel", "mpe/simple_spread-v4"), 50)
    share = share_of_ppo(envguard.wrap) - share_of_ppo(lambda env: env)
    print(f"\nShare of an SB3 PPO run on CartPole: {share:.2%}")
    env = gymnasium.make("CartPole-v1")
    wrapping = statistics.median(timeit.repeat(lambda: envguard.wrap(env), number=1, repeat=200))
    print(f"wrap(CartPole): {wrapping * 1e3:.1f} ms")
    times = interleaved({"bare": partial(resets, env), "guard": partial(resets, envguard.wrap(env))}, 2)
    print(f"A reset of CartPole: {extra(times, 'guard') * 1e4:.0f} µs more")
    print(f"import envguard, after import gymnasium: {import_time('import envguard'):.0f} ms")
    print(f"and with what the first wrap imports: {import_time('from envguard import wrap, GymGuard'):.0f} ms")


if __name__ == "__main__":
    main()
