"""Timing several variants of one workload against each other."""

import statistics
import time


def steps(env, action, count):
    env.reset()
    for _ in range(count):
        env.step(action)


def turns(env, action, count):
    env.reset()
    for _ in range(count):
        env.last()
        env.step(action)


def interleaved(runs, seconds, rounds=9, prepare=lambda name: None):
    """The times of each run, taken in turn so that the machine's moods hit all alike. `prepare` is not timed."""
    times = {name: [] for name in runs}
    for name, run in runs.items():
        prepare(name)
        run()
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or min(map(len, times.values())) < rounds:
        for name, run in runs.items():
            prepare(name)
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return times


def extra(times, name):
    """The median of what a variant took beyond the bare run of the same round."""
    return statistics.median(mine - bare for mine, bare in zip(times[name], times["bare"], strict=True))
