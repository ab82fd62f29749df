"""`check`."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._errors import GuardError, error_with
from .._levels import LevelOptions, Levels
from .._message import with_line
from .._options import Options, positive_count
from .._replay.episode import Episode
from .._replay.replaying import Failure
from .._replay.shrinking import shrunk
from .._report import Inspection, Report
from .._rollout.factories import Factory, as_factory, name_of
from .._rollout.global_random import restored_global_random, seed_globals
from .._text import count, show
from .exploration import Explorer, check_close
from .layering import attributed, hidden_findings
from .repetition import Repetition
from .session import CannotBuild, Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

STEPS = 2000

_SHRINK_SECONDS, _SHRINK_ATTEMPTS = 3, 150
_COMPARISONS = "seeding, and state across resets and instances"


def check(
    make_env: Factory | str,
    *,
    steps: int = STEPS,
    seed: int = 0,
    max_episode_steps: int | None = None,
    **levels: Unpack[LevelOptions],
) -> Report:
    """Audit an environment: play it under the guard, and compare episodes across seeds, resets and instances.

    Args:
        make_env: a factory or a registered id of a Gymnasium, Parallel or AEC environment.
        steps: about how many steps to explore. Comparing episodes takes about as many again.
        seed: for the episodes and the actions.
        max_episode_steps: the longest legal episode; by default the limit that the environment declares.
    """
    return audit(make_env, steps, seed, max_episode_steps, Levels.parse(**levels)).conclude()


def audit(
    make_env: Any,
    steps: int,
    seed: int,
    max_episode_steps: int | None,
    levels: Levels,
    progress: Callable[[str], object] = lambda text: None,
) -> Inspection:
    factory, steps = as_factory(make_env), positive_count("steps", steps)
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number of 0 or more, not {show(seed)}")
    options = replace(Options.parse(max_episode_steps=max_episode_steps), levels=levels)
    inspection = Inspection(f"check({name_of(factory)})", levels)
    session = Session(factory, options, int(seed), inspection, progress)
    with restored_global_random():
        seed_globals(0)
        hidden: list[GuardError] = []
        try:
            _explore(session, steps)
            hidden = hidden_findings(session, max(steps // 4, 1))
            _compare(session, steps)
        except CannotBuild:
            inspection.not_checked["the rest"] = "an instance could not be built"
        found = [_refined(session, error) for error in list(session.found.values())]
    # What the guard saw comes first, since it is often why episodes differ.
    inspection.put_first([*hidden, *found])
    return inspection


def _explore(session: Session, steps: int) -> None:
    inspection = session.inspection
    with session.instance() as env:
        explorer = Explorer(session, session.runner(env))
        if explorer.renders:
            inspection.checked.append(f"render, with render_mode={env.render_mode!r}")
        else:
            inspection.not_checked["render"] = 'build the environment with a render_mode such as "rgb_array"'
        explorer.explore(steps)
        explorer.follow_to_the_end()
        played = f"{count(explorer.steps, 'step')} in {count(explorer.episodes, 'episode')}"
        inspection.checked.insert(0, f"{played}, with random actions, held actions and actions at the bounds")
        check_close(session, env)


def _compare(session: Session, steps: int) -> None:
    try:
        Repetition(session, max(steps // 16, 5)).run()
    except CannotBuild:
        raise
    except Exception as error:
        if isinstance(error, GuardError):
            session.collect(error)
        elif not session.has_errors:
            session.add_exception("env.exception", "playing an episode again, or two instances side by side,", error)
        session.inspection.not_checked[_COMPARISONS] = "an error ended the episodes that were to be compared"


def _refined(session: Session, error: GuardError) -> GuardError:
    """With a shorter episode and the exact layer, where the finding can be played again."""
    if not isinstance(error._episode, Episode):
        return error
    session.progress(f"shrinking {error.code}")
    level = error.violation.level
    with contextlib.suppress(Exception):
        if shorter := shrunk(Failure.of(error), session.build, _SHRINK_SECONDS, _SHRINK_ATTEMPTS):
            steps = len(shorter._episode.actions)  # type: ignore[union-attr]
            message = with_line(shorter.violation.message, "replay", f"reproduced in {count(steps, 'step')} from reset")
            error = error_with(replace(shorter.violation, level=level, message=message), shorter._episode)
            error.__cause__ = shorter.__cause__
            return attributed(session, error)
    return error
