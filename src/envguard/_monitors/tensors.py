"""Batched environments in Isaac Lab's style: a gym.Env with `num_envs` that returns tensors and resets itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._options import Options
from .._rules import outcome
from .._spaces.model import Array, Keyed, Node, Product, Role, as_batch, is_space, model, stacked
from .._spaces.tensors import library_of
from .._stack.layers import first_own
from .._violation import Finding
from .base import Monitor
from .batch import BatchMonitor
from .single import SingleMonitor
from .witness import Collector

__tracebackhide__ = True

_POLICY = "policy"


class TensorMonitor(BatchMonitor):
    def __init__(self, env: Any, options: Options, collect: Collector | None = None, batched: bool = False) -> None:
        self.spaces_are_batched = batched
        super().__init__(env, options, collect)

    def space_of(self, role: Role) -> Any:
        single = first_own(self.layers, f"single_{role.space_name}")
        return single if is_space(single) else super().space_of(role)

    def model_of(self, role: Role, space: Any) -> Node:
        node, first = model(space), _first_array(model(space))
        is_single = space is first_own(self.layers, f"single_{role.space_name}")
        if self.spaces_are_batched and not is_single and first is not None and first.shape[:1] == (self.size,):
            return as_batch(node, node)
        return stacked(node, self.size, batched=True)

    def judge_observations(self, observations: Any, infos: Any, ended: Any = None) -> Iterator[Finding]:
        # A plain observation_space describes the group that the policy sees.
        node = self.observations.node
        described = isinstance(node, Keyed) and _POLICY in node.children
        if isinstance(observations, dict) and _POLICY in observations and not described:
            observations = observations[_POLICY]
        return super().judge_observations(observations, infos, ended)

    def judge_infos(self, infos: Any) -> Iterator[Finding]:
        return outcome.judge_info(infos)


class Undecided:
    """For a gym.Env that has `num_envs`, which may be only a setting. Its first values tell whether it is batched."""

    def __init__(self, env: Any, options: Options, collect: Collector | None = None) -> None:
        self.chosen: Monitor = SingleMonitor(env, options, collect)
        self.decided = False

    def __getattr__(self, name: str) -> Any:
        if name == "chosen":
            raise AttributeError(name)
        return getattr(self.chosen, name)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        if self.decided:
            return self.chosen.reset(*args, **kwargs)
        held = [self.chosen.call_reset(args, kwargs)]
        if outcome.has_parts(held[0], outcome.RESET):
            self.decide(held[0][0], "observations")
        self.chosen.finish_reset(held, args, kwargs)
        return held[0]

    def step(self, action: Any) -> Any:
        if not self.decided and library_of(_first_value(action)):
            self.decide(action, "actions")
        return self.chosen.step(action)

    def decide(self, value: Any, name: str) -> None:
        single, self.decided = self.chosen, True
        size, leaf = first_own(single.layers, "num_envs"), _first_value(value)
        declared = _first_array(getattr(single, name).node)
        shape = tuple(leaf.shape) if library_of(leaf) or type(leaf).__name__ == "ndarray" else None
        if shape is None or declared is None:
            return
        has_single = any(is_space(first_own(single.layers, f"single_{n}_space")) for n in ("observation", "action"))
        one_axis_more = shape[:1] == (size,) and len(shape) == len(declared.shape) + 1
        if has_single or one_axis_more or (library_of(leaf) and (shape[:1] == (size,) or shape != declared.shape)):
            batched = declared.shape[:1] == (size,) and not one_axis_more
            self.chosen = TensorMonitor(single.env, single.options, single.collect, batched)


def _first_value(value: Any) -> Any:
    for _ in range(8):
        if isinstance(value, dict) and value:
            value = value[_POLICY] if _POLICY in value else value[min(value, key=str)]
        elif isinstance(value, tuple) and value:
            value = value[0]
    return value


def _first_array(node: Node) -> Array | None:
    while isinstance(node, Keyed | Product) and node.children:
        node = _first_value(node.children)
    return node if isinstance(node, Array) else None
