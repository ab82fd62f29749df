"""Codes for factories and the worker processes that run them."""

from .entry import ENVIRONMENT, error

CODES = {
    "worker.died": error(
        ENVIRONMENT,
        "A worker process ended without an answer.",
        "read the worker's own output; envguard.check_vectorizable(make_env) brings it back with the stack",
    ),
}
