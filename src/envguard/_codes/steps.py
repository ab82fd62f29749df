"""Codes for what a call returns beside the observation, and for the order and number of calls."""

from .entry import CALLER, ENVIRONMENT, error, warning

CODES = {
    "reward.type": error(ENVIRONMENT, "A reward is not one real number.", "return float(reward), on every branch"),
    "reward.nan": error(
        ENVIRONMENT,
        "A reward is NaN or infinite.",
        "look for a division by zero or a log of zero in the reward; use a finite penalty in place of infinity",
    ),
    "flag.type": error(
        ENVIRONMENT, "`terminated` or `truncated` is not a boolean.", "return True or False, on every branch"
    ),
    "flag.int": warning(
        ENVIRONMENT, "`terminated` or `truncated` is 0 or 1, for which `~flag` is always true.", "return bool(flag)"
    ),
    "info.type": error(ENVIRONMENT, "An info is not a dict.", "return a dict, or {} when there is nothing to say"),
    "result.length": error(
        ENVIRONMENT,
        "`reset` or `step` returned the wrong number of values.",
        "return (observation, info) from reset, and (observation, reward, terminated, truncated, info) from step",
    ),
    "result.old_api": error(
        ENVIRONMENT,
        "A call crashed because one layer is written for the old Gym interface.",
        "define reset(self, *, seed=None, options=None) -> (observation, info), and return five values from step",
    ),
    "result.unreadable": error(
        ENVIRONMENT,
        "Looking at a value or an attribute raised an exception.",
        "use plain numbers, arrays, lists and dicts",
    ),
    "render.type": error(
        ENVIRONMENT, "What `render` returned does not fit `render_mode`.", "return what render_mode promises"
    ),
    "order.step_before_reset": error(CALLER, "`step` was called before the first `reset`.", "call reset() first"),
    "order.step_after_done": error(
        CALLER, "`step` was called after the episode had ended.", "call reset() when terminated or truncated is true"
    ),
    "order.after_close": warning(
        CALLER, "The environment was used after `close`.", "close it only at the very end, or build a new one"
    ),
    "order.closed": error(
        CALLER,
        "The environment crashed when it was used after `close`.",
        "close it only at the very end, or build a new one",
    ),
    "episode.too_long": error(
        ENVIRONMENT,
        "An episode went on past its limit.",
        "truncate the episode at the limit (gymnasium.wrappers.TimeLimit does), or raise the limit",
    ),
    "episode.overrun": warning(
        ENVIRONMENT,
        "An episode went on past `max_cycles`, `max_steps` or a vector environment's `spec`.",
        "truncate the episode at the limit, or give the true one as max_episode_steps",
    ),
    "vector.info": error(
        ENVIRONMENT,
        "An entry of a vector environment's infos does not fit its `_key` mask.",
        "give the entry and its mask one element for each sub-environment",
    ),
    "vector.autoreset": error(
        ENVIRONMENT,
        "A vector environment does not reset in the way that it declares.",
        "declare the true mode in metadata['autoreset_mode'], or follow the declared one",
    ),
    "rule.failed": error(
        ENVIRONMENT, "One of your own `rules` returned a message.", "mend the environment, or the rule if it is wrong"
    ),
}
