"""`replay`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .._codes import CODES
from .._errors import GuardError
from .._finding import Finding
from .._levels import Levels
from .._message import Place, describe
from .._options import GuardOptions, Options
from .._rollout.factories import Factory, as_factory, build
from .._rollout.runners import AECRunner, Runner, runner_for
from .._snapshots import restore
from .._stack.layers import guard_options
from .._text import show
from .._violation import Violation
from .._warn import warn
from . import generators
from .episode import Episode, load
from .values import Named

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

_INTERFACES = {"gym": "single-agent", "gym21": "Gym 0.21", "parallel": "Parallel", "aec": "AEC"}


@dataclass(frozen=True)
class Failure:
    """A violation, the episode that led to it, and the options under which to look for it again."""

    violation: Violation
    episode: Episode
    options: Options

    @classmethod
    def of(cls, source: Any, **given: Any) -> Failure:
        if isinstance(source, GuardError):
            episode, violation = source._episode, source.violation
            if not isinstance(episode, Episode):
                raise ValueError(f"this error has no episode to play: {episode}")
        elif isinstance(source, str | os.PathLike):
            episode, violation = load(source)
        else:
            raise TypeError(f"pass a GuardError, or the path of an episode that was saved, not {show(source)}")
        if violation.code not in CODES:
            raise ValueError(f"this envguard does not know the episode's code {show(violation.code)}; upgrade it")
        options = Options.parse(**{**episode.options, "rules": episode.rules, **given})
        return cls(violation, episode, replace(options, levels=_with_error(options.levels, violation.code)))

    def play(self, env: Any, adapt: bool = False) -> bool:
        """Raises the GuardError that comes up, if one does. Else answers whether the episode began as it did before."""
        runner = runner_for(env, self.with_rules(env), lambda found: None)
        episode = self.episode
        if runner.interface != episode.interface:
            kinds = _INTERFACES[episode.interface], _INTERFACES.get(runner.interface or "", "vector or RLlib")
            raise ValueError("the episode is of a {} environment, but make_env builds a {} one".format(*kinds))
        if isinstance(runner, AECRunner):
            runner.observes = episode.observed
        generators.restore(runner.layers, list(episode.generators))
        runner.count_from(episode.number)
        with self.exceptions_as_errors(runner):
            runner.reset(**restore(episode.reset))
            repeated = episode.fingerprint in (None, runner.fingerprint)
            self.play_steps(runner, adapt)
        return repeated

    def play_steps(self, runner: Runner, adapt: bool) -> None:
        steps_on = self.violation.code.startswith("order.") or runner.resets_itself
        for taken in self.episode.actions:
            if runner.over and not steps_on:
                return
            action = restore(taken)
            if isinstance(action, dict) and runner.by_agent:
                action = {_agent_for(key, runner): each for key, each in action.items()}
            runner.step(runner.adapt(action) if adapt else action)
        if self.episode.last_call:
            name, argument = self.episode.last_call
            runner.call(name, *(() if argument is None else (_agent_for(argument, runner),)))

    def with_rules(self, env: Any) -> Options:
        guards = guard_options(env)
        if self.violation.code == "rule.failed" and not any(options.rules for options in (self.options, *guards)):
            raise ValueError(
                "the episode broke one of your rules, which a file cannot hold: pass them again, as rules="
            )
        return self.options

    @contextlib.contextmanager
    def exceptions_as_errors(self, runner: Runner) -> Iterator[None]:
        """Where the finding was the environment's own exception, that is a GuardError again."""
        try:
            yield
        except GuardError:
            raise
        except Exception as error:
            if self.violation.code == "env.exception":
                runner.report_exception(error)
            raise


def _with_error(levels: Levels, code: str) -> Levels:
    """ENVGUARD or `check` may have made an error of a warning, and a guard inside the stack may allow it."""
    if code in levels.error or (levels.of(code) is None and levels.lists(code)):
        return levels
    return replace(levels, warn=tuple(each for each in levels.warn if each != code), error=(*levels.error, code))


def _agent_for(key: Any, runner: Runner) -> Any:
    if type(key) is not Named:
        return key
    return next((agent for agent in runner.agents if show(agent) == key.text), key)


def replay(
    error_or_path: GuardError | str | os.PathLike[str], make_env: Factory | str, **options: Unpack[GuardOptions]
) -> Violation | None:
    """Play a failing episode again in this process, and raise the same GuardError.

    Returns None once the bug is mended. If the episode did not repeat, it gives a GuardWarning and returns that
    warning's Violation. `options` are those of `wrap`, for what a file cannot hold, such as `rules`.
    """
    failure, factory = Failure.of(error_or_path, **options), as_factory(make_env)
    env = build(factory)
    try:
        repeated = failure.play(env)
        # A later episode may have failed on what an earlier one left behind.
        if failure.episode.number > 1:
            repeated |= failure.play(env)
    finally:
        with contextlib.suppress(Exception):
            env.close()
    if repeated:
        return None
    code = failure.violation.code
    text = f"the replay began with another observation than the saved episode, so {code} may not be mended"
    cause = "the environment draws from a generator that reset does not seed, or was built or changed in another way"
    diverged = describe(
        Finding("replay.diverged", text, cause=cause), "warning", Place("reset", failure.episode.number, 0)
    )
    if failure.options.levels.of(diverged.code):
        warn(diverged)
    return diverged
