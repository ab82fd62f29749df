"""`check_training`."""

from __future__ import annotations

import difflib
from itertools import islice
from typing import TYPE_CHECKING, Any

from .._finding import Finding
from .._levels import LevelOptions, Levels
from .._libraries import is_a, is_instance
from .._message import Place
from .._options import positive_count
from .._report import Inspection, Report
from .._text import show, type_name
from . import environment
from .config import Found, flatten, look_up
from .table import Broken, Rule, Trainer
from .trainers import TRAINERS

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

_FROM_OUTSIDE = {
    "num_envs": "num_envs",
    "episode_steps": "max_episode_steps",
    "observation_bytes": "env (for the size of an observation)",
    "memory_bytes": "the size of this machine's memory",
}


def check_training(
    trainer: Any,
    config: Any = None,
    *,
    env: Any = None,
    num_envs: int | None = None,
    max_episode_steps: int | None = None,
    **levels: Unpack[LevelOptions],
) -> Report:
    """Check a trainer's sizes against each other and against the environment, before it starts.

    Args:
        trainer: a name such as "sb3.PPO", "skrl.PPO", "verl" or "tensorforce"; or a live SB3 model.
        config: the settings under the trainer's own names, in a mapping, a dataclass or an argparse.Namespace.
            For a live model, what it does not know yet, such as {"total_timesteps": 1e6}.
        env: gives the number of environments, the episode limit and the size of an observation.
        num_envs, max_episode_steps: in place of what `env` and `config` say.
    """
    return inspect_sizes(trainer, config, env, num_envs, max_episode_steps, Levels.parse(**levels)).conclude()


def inspect_sizes(
    trainer: Any, config: Any, env: Any, num_envs: int | None, max_episode_steps: int | None, levels: Levels
) -> Inspection:
    flat = flatten({} if config is None else config)
    if is_instance(trainer, "stable_baselines3.common.base_class", "BaseAlgorithm"):
        flat = {key: value for key, value in vars(trainer).items() if not key.startswith("_")} | flat
        trainer, env = _name_of_model(trainer), trainer.get_env() if env is None else env
    name = _known_name(trainer)
    if TRAINERS[name] is TRAINERS["sb3.SAC"] and "HerReplayBuffer" in str(flat.get("replay_buffer_class")):
        name = "sb3.HER"
    table, inspection = TRAINERS[name], Inspection(f"check_training({name})", levels)

    read = {setting: look_up(table.settings[setting], flat) for setting in table.settings}
    unreadable = {found.path: found for found in read.values() if isinstance(found, Finding)}
    for finding in unreadable.values():
        inspection.add(finding, Place(context=(name,)))
    values = {setting: found.value for setting, found in read.items() if isinstance(found, Found)}
    values |= _from_outside(table, env, num_envs, max_episode_steps, "num_envs" in values)
    labels = _FROM_OUTSIDE | {setting: each.keys[0] for setting, each in table.settings.items()}
    labels |= {setting: " or ".join(labels[each] for each in sources) for setting, sources in table.first_of.items()}
    labels |= {setting: found.key for setting, found in read.items() if isinstance(found, Found)}

    for rule in map(Rule, table.rules):
        if lacking := rule.lacks(_completed(table, values)):
            inspection.not_checked[rule.statement] = f"no value for {', '.join(labels[each] for each in lacking)}"
            continue
        inspection.checked.append(rule.statement)
        if broken := rule.apply(_completed(table, values)):
            fix = _nearest(table, rule, broken, values, labels)
            effect = (("effect", broken.consequence),)
            finding = Finding(broken.code, broken.arithmetic, expected=rule.statement, fix=fix, details=effect)
            inspection.add(finding, Place(context=(name,)))
    if not inspection.checked and not unreadable:
        needs = "; ".join(f"for '{rule}', {why}" for rule, why in inspection.not_checked.items())
        raise ValueError(f"no rule of {name} could be applied, so nothing was checked: {needs}")
    return inspection


def _known_name(trainer: Any) -> str:
    if not isinstance(trainer, str):
        raise TypeError(f'trainer must be a name such as "sb3.PPO", or a live SB3 model, not {show(trainer)}')
    names = {name.lower(): name for name in TRAINERS}
    if trainer.lower() not in names:
        nearest = difflib.get_close_matches(trainer.lower(), names, n=1)
        hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
        raise ValueError(f"{show(trainer)} is no known trainer.{hint} The trainers are {', '.join(TRAINERS)}.")
    return names[trainer.lower()]


def _name_of_model(model: Any) -> str:
    for cls in type(model).__mro__:
        if f"sb3.{cls.__name__}" in TRAINERS:
            return f"sb3.{cls.__name__}"
    if is_a(model, "OffPolicyAlgorithm"):  # TQC and QR-DQN use the same buffer and loop
        return "sb3.SAC"
    raise ValueError(f"there are no rules for {type_name(model)}. The trainers are {', '.join(TRAINERS)}.")


def _from_outside(
    table: Trainer, env: Any, num_envs: Any, episode_steps: Any, config_counts_envs: bool
) -> dict[str, Any]:
    values: dict[str, Any] = {"memory_bytes": environment.memory_bytes()}
    with environment.opened(env) as built:
        if built is not None:
            alone = 1 if table.one_env_counts and not config_counts_envs else None
            values["num_envs"] = environment.count_envs(built) or alone
            values["episode_steps"] = environment.episode_steps(built)
            values["observation_bytes"] = environment.observation_bytes(built)
    if num_envs is not None:
        values["num_envs"] = positive_count("num_envs", num_envs)
    if episode_steps is not None:
        values["episode_steps"] = positive_count("max_episode_steps", episode_steps)
    return {name: value for name, value in values.items() if value is not None}


def _completed(table: Trainer, values: dict[str, Any]) -> dict[str, Any]:
    derived = {
        name: next((values[each] for each in sources if each in values), None)
        for name, sources in table.first_of.items()
    }
    return values | {name: value for name, value in derived.items() if value is not None}


def _nearest(table: Trainer, rule: Rule, broken: Broken, values: dict[str, Any], labels: dict[str, str]) -> str | None:
    """The suggested values that mend this rule. Those that break no other are offered, if there are any."""

    def breaks(changes: dict[str, int]) -> set[Rule]:
        changed = _completed(table, values | changes)
        return {each for each in map(Rule, table.rules) if not each.lacks(changed) and each.apply(changed)}

    others = breaks({}) - {rule}
    for tolerated in (others, set(map(Rule, table.rules)) - {rule}):
        offers = []
        for name, candidates in broken.nearest.items():
            least = table.settings[name].least if name in table.settings else 1
            working = (value for value in candidates if value >= least and breaks({name: value}) <= tolerated)
            if found := list(islice(working, 2)):
                offers.append(f"{labels[name]}={' or '.join(map(str, found))}")
        if offers:
            return "the nearest that work: " + "; or ".join(offers)
    return None
