"""Codes for spaces and the values that must fit them."""

from .entry import CALLER, ENVIRONMENT, error, warning

CODES = {
    "space.missing": error(
        ENVIRONMENT,
        "An observation or action space is not defined.",
        "set self.observation_space and self.action_space in __init__",
    ),
    "space.type": error(
        ENVIRONMENT,
        "What stands for a space is not a Space.",
        "use a space from gymnasium.spaces, such as Box, Discrete or Dict",
    ),
    "space.changed": error(
        ENVIRONMENT,
        "A space was replaced by an unequal one. Trainers read spaces once.",
        "declare one space in __init__ that fits every episode, and pad the values to it",
    ),
    "space.rebuilt": warning(
        ENVIRONMENT,
        "Each read of a space builds a new object, so seeding it has no effect.",
        "build the space once in __init__, and return that object",
    ),
    "obs.shape": error(
        ENVIRONMENT,
        "An observation has another shape than its space.",
        "return the declared shape, or correct observation_space",
    ),
    "obs.keys": error(
        ENVIRONMENT,
        "An observation has other keys than its Dict space.",
        "return exactly the declared keys, or correct observation_space; extras belong in info",
    ),
    "obs.length": error(
        ENVIRONMENT,
        "An observation is too long or too short for its Tuple or Text space.",
        "return the declared length, or correct observation_space",
    ),
    "obs.type": error(
        ENVIRONMENT,
        "An observation is of a type that its space cannot hold.",
        "return a value like observation_space.sample()",
    ),
    "obs.nan": error(
        ENVIRONMENT,
        "An observation holds NaN or infinity, which spreads to every weight of the policy.",
        "look for a division by zero, a gap in the data or an unstable simulation behind this element",
    ),
    "obs.range": error(
        ENVIRONMENT,
        "An observation is outside a Discrete, MultiDiscrete, MultiBinary, Text, Graph, OneOf or custom space.",
        "return a value inside the space, or widen observation_space",
    ),
    "obs.float": error(
        ENVIRONMENT,
        "An observation holds floats where the space holds integers. Buffers would cut off the fractions.",
        "return integers, or declare a float Box",
    ),
    "obs.bounds": warning(
        ENVIRONMENT,
        "An observation is finite but outside the bounds of its Box.",
        "clip the observation, or widen the bounds of observation_space",
    ),
    "obs.dtype": warning(
        ENVIRONMENT,
        "An observation has another dtype than its space.",
        "convert the observation with astype, or declare the dtype that it has",
    ),
    "obs.list": warning(
        ENVIRONMENT,
        "An observation for a Box is a list, or another array-like that is no array.",
        "return np.asarray(observation, dtype=observation_space.dtype)",
    ),
    "obs.overwritten": warning(
        ENVIRONMENT,
        "An observation was overwritten by the next step or reset, so whoever kept it holds the wrong one.",
        "return a copy of the buffer: observation.copy(), or copy.deepcopy for a dict",
    ),
    "action.shape": error(CALLER, "An action has another shape than its space.", "send the declared shape"),
    "action.keys": error(CALLER, "An action has other keys than its Dict space.", "send exactly the declared keys"),
    "action.length": error(
        CALLER, "An action is too long or too short for its Tuple or Text space.", "send the declared length"
    ),
    "action.type": error(
        CALLER, "An action is of a type that its space cannot hold.", "send a value like action_space.sample()"
    ),
    "action.nan": error(
        CALLER,
        "An action holds NaN or infinity.",
        "check the policy's weights and loss; lower the learning rate, or scale observations and rewards",
    ),
    "action.range": error(
        CALLER,
        "An action is outside a Discrete, MultiDiscrete, MultiBinary, Text, Graph, OneOf or custom space.",
        "size the policy's output from action_space",
    ),
    "action.fraction": error(
        CALLER,
        "An action for a discrete space is no whole number.",
        "send the index of a choice (argmax, or a sample), or declare a Box for continuous actions",
    ),
    "action.bounds": warning(
        CALLER,
        "An action is outside the bounds of its Box by more than rounding.",
        "send np.clip(action, action_space.low, action_space.high)",
    ),
    "action.dtype": warning(
        CALLER, "An action for a discrete space is a whole number held in a float.", "send it as an integer"
    ),
    "action.masked": warning(
        CALLER, "An action is ruled out by the latest action mask.", "apply the mask in the policy before it chooses"
    ),
    "action.mutated": warning(
        ENVIRONMENT,
        "`step` changed the caller's action in place, so the trainer stores an action that it did not choose.",
        "work on a copy in step: action = action * scale, not action *= scale",
    ),
    "mask.length": error(
        ENVIRONMENT, "An action mask does not have one entry for each action.", "give one 0 or 1 for each action"
    ),
    "mask.empty": error(
        ENVIRONMENT,
        "An action mask allows nothing, yet the agent must act.",
        "end the episode there, or keep a pass action that is always legal",
    ),
    "mask.empty_parallel": warning(
        ENVIRONMENT,
        "An action mask allows nothing for one of several agents that act at once.",
        "keep a pass action that is always legal",
    ),
}
