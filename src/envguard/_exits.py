"""Exit codes of processes, in words."""

from __future__ import annotations

import signal

_CAUSES = {
    "SIGKILL": "the system kills a process like this when memory runs out",
    "SIGSEGV": "native code crashed; a simulator or graphics context may not work in a second process",
    "SIGABRT": "native code called abort(), often after a failed assertion",
}


def _signal_name(exit_code: int) -> str:
    try:
        return signal.Signals(-exit_code).name
    except ValueError:
        return f"signal {-exit_code}"


def how_it_ended(exit_code: int) -> str:
    return f"was killed by {_signal_name(exit_code)}" if exit_code < 0 else f"ended with exit code {exit_code}"


def likely_cause(exit_code: int) -> str | None:
    return _CAUSES.get(_signal_name(exit_code)) if exit_code < 0 else None
