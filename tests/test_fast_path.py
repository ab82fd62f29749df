"""A guard finds the same with its fast path as without it."""

import contextlib

import pytest
from scenarios import INTERFACES, findings_of

SCENARIOS = 480

# The rows of the table on which the two paths of envguard 0.1.0 differ, as patterns of "code/name/interface".
KNOWN_DIFFERENCES = {
    "space.*/*_step",
    "space.*/disabled",
    "flag.int/*",
    "flag.type/array/aec",
    "agents.dead_action/truncations from above/aec",
    "agents.type/*",
    "legal/int8 rewards/*",
    "legal/an integer Box with an empty axis/*",
}

# These are found only when a guard happens to look: a space that is new on each read or that belongs to an agent is
# read again when a value does not fit, and a value that no selected rule needs may stay unread.
BY_CHANCE = {"space.rebuilt/*", "space.changed/with a value of the new space/*", "result.unreadable/*"}


@contextlib.contextmanager
def fast_path_off():
    """The guards that are made and used inside it give every call the full check."""
    from envguard._monitors import aec, base, batch, parallel, single
    from envguard._spaces import fast

    def never(*args):
        return False

    saw = aec.AECMonitor.saw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast, "_compile", lambda *args: never)
        patch.setattr(base.Monitor, "surely_fine", never)
        patch.setattr(single.SingleMonitor, "reset_ok", never)
        patch.setattr(parallel.ParallelMonitor, "step_ok", never)
        patch.setattr(aec.AECMonitor, "saw", lambda *args: saw(*args) and False)
        for monitor in (single.SingleMonitor, aec.AECMonitor, batch.BatchMonitor):
            patch.setattr(monitor, "step", base.Monitor.step)
            patch.setattr(monitor, "settle_usual_step", never, raising=False)
        yield


def assert_same_findings(seed, left_out):
    with fast_path_off():
        expected = findings_of(seed, left_out)
    assert findings_of(seed, left_out) == expected, f"scenario {seed}"
    return expected


@pytest.mark.parametrize("interface", INTERFACES)
def test_the_fast_path_changes_no_finding(interface):
    seeds = range(INTERFACES.index(interface), SCENARIOS, len(INTERFACES))
    codes = {finding.code for seed in seeds for finding in assert_same_findings(seed, BY_CHANCE | KNOWN_DIFFERENCES)}
    assert len(codes) > 15, "the scenarios are too tame to show anything"


@pytest.mark.xfail(strict=True, reason="the known differences")
def test_the_fast_path_changes_no_finding_on_any_row():
    for seed in range(SCENARIOS):
        assert_same_findings(seed, BY_CHANCE)
