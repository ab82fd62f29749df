"""A snapshot of a Gymnasium or Gym space, safe from trainers that change spaces in place."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from .._libraries import defines, is_instance
from .._text import show
from .._violation import RETURNED, WAS_GIVEN


class Role(NamedTuple):
    """Whether values are observations or actions, which decides the codes, the wording and some leniency."""

    family: str
    noun: str
    verb: str

    @property
    def is_action(self) -> bool:
        return self.family == "action"

    @property
    def space_name(self) -> str:
        return f"{self.noun}_space"


OBSERVATION = Role("obs", "observation", RETURNED)
ACTION = Role("action", "action", WAS_GIVEN)


@dataclass(frozen=True, eq=False)
class Array:
    """A Box, Discrete, MultiDiscrete or MultiBinary. Both bounds are inclusive, and broadcast to `shape`."""

    kind: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: Any
    high: Any
    batched: bool = False  # the first axis runs over sub-environments
    _on_device: dict[Any, Any] = field(default_factory=dict, repr=False, init=False)

    @property
    def is_box(self) -> bool:
        return self.kind == "Box"

    @cached_property
    def rounding(self) -> Any:
        """How far an action may overshoot: trainers rescale to the bounds in float32."""
        if self.dtype.kind != "f":
            return 0
        sizes = [np.where(np.isfinite(bound), np.abs(bound), 0).astype(np.float64) for bound in (self.low, self.high)]
        with np.errstate(all="ignore"):
            return 4 * float(max(np.finfo(np.float32).eps, np.finfo(self.dtype).eps)) * np.maximum(*sizes)

    def limits(self, role: Role) -> tuple[Any, Any]:
        if role.is_action and self.dtype.kind == "f":
            with np.errstate(all="ignore"):
                return self.low - self.rounding, self.high + self.rounding
        return self.low, self.high

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Array) or (self.kind, self.shape, self.dtype) != (
            other.kind,
            other.shape,
            other.dtype,
        ):
            return False
        return bool(np.all(self.low == other.low) and np.all(self.high == other.high))


@dataclass(frozen=True)
class Keyed:
    children: dict[Any, Node]


@dataclass(frozen=True)
class Product:
    children: tuple[Node, ...]
    batched: bool = False  # one child for each sub-environment


@dataclass(frozen=True)
class Repeated:
    item: Node
    stacked: bool


@dataclass(frozen=True)
class Choice:
    options: tuple[Node, ...]


@dataclass(frozen=True)
class Graph:
    node: Node
    edge: Node | None


@dataclass(frozen=True)
class Text:
    shortest: int
    longest: int
    characters: frozenset[str]


@dataclass(frozen=True, eq=False)
class Custom:
    """A space with a `contains` of its own."""

    space: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Custom) or type(self.space) is not type(other.space):
            return False
        return not defines(self.space, "__eq__") or bool(self.space == other.space)


@dataclass(frozen=True)
class Anything:
    """Stands in where there is no space to check against."""


Node = Array | Keyed | Product | Repeated | Choice | Graph | Text | Custom | Anything


def is_space(value: Any) -> bool:
    return isinstance(value, gymnasium.Space) or is_instance(value, "gym.spaces", "Space")


def kind_of(space: Any) -> str | None:
    """The name of the stock class whose `contains` the space uses, if it uses one."""
    owner = next((cls for cls in type(space).__mro__ if "contains" in vars(cls)), None)
    stock = owner is not None and owner.__module__.startswith(("gymnasium.spaces.", "gym.spaces."))
    return owner.__name__ if owner and stock else None


def model(space: Any) -> Node:
    match kind_of(space):
        case "Box":
            return _array("Box", space, space.low, space.high)
        case "Discrete":
            start = int(getattr(space, "start", 0))
            return _array("Discrete", space, start, start + int(space.n) - 1)
        case "MultiDiscrete":
            starts = getattr(space, "start", 0)
            return _array("MultiDiscrete", space, starts, starts + (space.nvec - 1))
        case "MultiBinary":
            return _array("MultiBinary", space, 0, 1)
        case "Dict":
            return Keyed({key: model(child) for key, child in space.spaces.items()})
        case "Tuple":
            return Product(tuple(map(model, space.spaces)))
        case "Sequence":
            return Repeated(model(space.feature_space), bool(getattr(space, "stack", False)))
        case "OneOf":
            return Choice(tuple(map(model, space.spaces)))
        case "Graph":
            return Graph(model(space.node_space), None if space.edge_space is None else model(space.edge_space))
        case "Text":
            return Text(space.min_length, space.max_length, frozenset(space.character_set))
        case "Space":
            return Anything()
    return Custom(space)


def _array(kind: str, space: Any, low: Any, high: Any) -> Array:
    # By name, to get NumPy's one shared dtype object, which the fast test compares by identity.
    return Array(kind, tuple(map(int, space.shape)), np.dtype(np.dtype(space.dtype).str), _bound(low), _bound(high))


def _bound(bound: Any) -> Any:
    """A copy, cut down to one number where all its elements are equal."""
    array = np.asarray(bound)
    return np.array(array.flat[0] if array.size and array.min() == array.max() else array)


def stacked(node: Node, size: int, batched: bool = False) -> Node:
    """The model of `size` values, stacked as Gymnasium stacks them."""
    match node:
        case Array():
            return dataclasses.replace(node, shape=(size, *node.shape), batched=batched)
        case Keyed():
            return Keyed({key: stacked(child, size, batched) for key, child in node.children.items()})
        case Product():
            return Product(tuple(stacked(child, size, batched) for child in node.children))
        case Anything():
            return node
    return Product((node,) * size, batched)


def as_batch(batch: Node, single: Node) -> Node:
    """A vector environment's batched space, with what batching lost: which parts are discrete."""
    match batch, single:
        case Array(), Array():
            return dataclasses.replace(batch, kind=batch.kind if single.is_box else single.kind, batched=True)
        case Array(), _:
            return dataclasses.replace(batch, batched=True)
        case Keyed(), Keyed() if batch.children.keys() == single.children.keys():
            return Keyed({key: as_batch(child, single.children[key]) for key, child in batch.children.items()})
        case Product(), Product() if len(batch.children) == len(single.children):
            return Product(tuple(map(as_batch, batch.children, single.children)))
        case Product(), _:
            return Product(batch.children, batched=True)
    return batch


def child_key(key: str, name: Any) -> str:
    return f"{key}[{show(name)}]"
