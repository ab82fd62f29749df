"""The verdict of each factory case, against what a real spawned AsyncVectorEnv does with it."""

import contextlib
import os
import signal
import subprocess
import sys

import gymnasium
import pytest
from envs import CASES, case

ROLLOUT = """
import gymnasium, importlib, sys
factory = importlib.import_module(sys.argv[1]).make
envs = gymnasium.vector.AsyncVectorEnv([factory] * 2, context="spawn")
envs.reset(seed=0)
for _ in range(30):
    envs.step(envs.action_space.sample())
envs.close()
"""

STRICTER = {
    "lambda_returns_prebuilt_env": "each worker gets a copy, which silently repeats the others' random numbers",
}
if not gymnasium.__version__.startswith("0."):  # which pickles the last observation into the info
    STRICTER["readings_have_default_factory"] = "shared memory spares Gymnasium the pickle that SB3 and Tianshou need"
GYM_CASES = [path.stem for path in sorted(CASES.glob("factory/*.py")) if case(path.stem).API == "gym"]
# The cases above have marked this process as the one that launches them.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("CASE_LAUNCHER")}


def really_works(name):
    hangs = "timeout" in getattr(case(name), "OPTIONS", {})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-B", "-c", ROLLOUT, name]
    with subprocess.Popen(command, cwd=CASES / "factory", env=ENVIRONMENT, start_new_session=True, **quiet) as process:
        try:
            return process.wait(6 if hangs else 90) == 0
        except subprocess.TimeoutExpired:
            return False
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("name", GYM_CASES)
def test_the_verdict_agrees(name):
    assert really_works(name) == (case(name).VERDICT == "clean" or name in STRICTER)
