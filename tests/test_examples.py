import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
CODES = {
    "episode_outruns_limit": ["episode.too_long"],
    "memory_too_small": ["training.crash"],
    "rllib_key_in_pettingzoo": ["agents.unknown_key"],
    "worker_dies_building": ["worker.global"],
    "wrapper_appends_column": ["obs.shape"],
    "policy_ignores_batch": ["policy.rows"],
    "dataset_smaller_than_batch": ["training.crash"],
    "demo": ["obs.shape", "agents.unknown_key", "factory.unpicklable"],
}


@pytest.mark.parametrize("name", CODES)
def test_example(name):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert re.findall(r"^envguard.GuardError: \[(\S+)\]", done.stdout + done.stderr, re.MULTILINE) == CODES[name]
    assert done.returncode == (name != "demo")
