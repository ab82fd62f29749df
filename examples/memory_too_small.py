"""Tensorforce's memory must hold one episode more than a batch.

Without envguard, an assertion fails in mid-run.
"""

import envguard

envguard.check_training(
    "tensorforce", {"agent": "ppo", "memory": 10_000, "batch_size": 10, "max_episode_timesteps": 1000}
)
