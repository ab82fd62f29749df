"""Generated spaces, and values that are damaged or hostile."""

import collections
import itertools

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

DTYPES = [np.float16, np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.bool_]
SHAPES = [(), (1,), (3,), (17,), (2, 3), (70,), (600,), (0,)]


@st.composite
def boxes(draw):
    dtype, shape = np.dtype(draw(st.sampled_from(DTYPES[:-2]))), draw(st.sampled_from(SHAPES[:-1]))
    ends = [-np.inf, -100.5, -1, -0.1, 0, 0.7, 1, 100, np.inf] if dtype.kind == "f" else [-100, -1, 0, 1, 100, 127]
    ends = [end for end in ends if end >= 0 or dtype.kind != "u"]
    pairs = draw(st.lists(st.sampled_from(list(itertools.combinations(ends, 2))), min_size=1, max_size=2))
    low, high = (np.resize(np.array(side, dtype), shape) for side in zip(*pairs, strict=True))
    return spaces.Box(low, high, shape, dtype.type)


ARRAYS = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 300), start=st.integers(-3, 3)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 5), min_size=1, max_size=3) | st.just([4] * 40)),
    st.builds(spaces.MultiBinary, st.integers(1, 20)),
)


def nestings(children):
    lists = st.lists(children, min_size=1, max_size=3)
    return st.one_of(
        lists.map(spaces.Tuple),
        lists.map(lambda parts: spaces.Dict(dict(zip("abc", parts, strict=False)))),
        children.map(spaces.Sequence),
        *([lists.map(spaces.OneOf)] if hasattr(spaces, "OneOf") else []),
    )


SPACES = boxes() | ARRAYS | st.recursive(ARRAYS | st.just(spaces.Text(5)), nestings, max_leaves=4)


@st.composite
def damaged(draw, value):
    """The value with one part changed a little, which may or may not take it out of its space."""
    if isinstance(value, dict | tuple) and len(value) and draw(st.integers(0, 5)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        parts = dict(value) if isinstance(value, dict) else list(value)
        parts[key] = draw(damaged(value[key]))
        return parts if isinstance(value, dict) else tuple(parts)
    if not isinstance(value, np.ndarray | np.generic):
        return draw(st.sampled_from([value, None, (), {}, "a b", "toolong", 0]))
    array = np.array(value)
    with np.errstate(all="ignore"):
        if draw(st.booleans()):
            array = array.astype(draw(st.sampled_from(DTYPES)))
        if draw(st.integers(0, 3)):
            number = draw(
                st.sampled_from([np.nan, np.inf, -np.inf, -100.5, -1, -0.1, -0.0, 0.5, 0.7, 1, 4, 100, 128, 1e30])
            )
            number = np.array(number).astype(array.dtype)
            if array.dtype.kind == "f" and draw(st.booleans()):
                number = np.nextafter(number, array.dtype.type(draw(st.sampled_from([-np.inf, np.inf]))))
            array.flat[draw(st.integers(0, array.size - 1))] = number
    return draw(st.sampled_from([array] * 6 + [array[()], array.tolist(), array[None], np.asfortranarray(array)]))


@st.composite
def spaces_and_values(draw):
    space = draw(SPACES)
    space.seed(draw(st.integers(0, 99)))
    return space, draw(damaged(space.sample()))


class Spiteful:
    def refuse(self, *args, **kwargs):
        raise RuntimeError("\x1b[2J" * 1000)

    __repr__ = __eq__ = __ne__ = __bool__ = __len__ = __iter__ = __float__ = __array__ = __add__ = __radd__ = refuse
    __hash__ = object.__hash__


class SpitefulDict(dict):
    __getitem__ = __iter__ = __contains__ = __len__ = get = keys = items = values = Spiteful.refuse


class Shouting:
    def __repr__(self):
        return "\x1b[31m\n\0é" * 100_000


def cyclic(container):
    container += [container, container]
    return container


def deep(wrap):
    value = 0
    for _ in range(5000):
        value = wrap(value)
    return value


def doubling():
    value = [0]
    for _ in range(60):
        value = [value, value]
    return value


HUGE = np.zeros(10_000_000, np.float32)
HOSTILE = [
    Spiteful,
    SpitefulDict,
    Shouting,
    doubling,
    itertools.count,
    object,
    lambda: [Spiteful()] * 3,
    lambda: {Spiteful(): 0},
    lambda: {Shouting(): 0, "action_mask": Spiteful()},
    lambda: {"action_mask": cyclic([])},
    lambda: cyclic([]),
    lambda: cyclic([0.0]),
    lambda: cyclic(collections.deque()),
    lambda: deep(lambda value: [value]),
    lambda: deep(lambda value: {"a": value}),
    lambda: [[0], [0, 0], 0],
    lambda: range(10**15),
    lambda: np.fromiter([None, 0, Spiteful()], object),
    lambda: np.array(["a", "b", "c"]),
    lambda: np.zeros(3, complex),
    lambda: np.zeros(3, "datetime64[s]"),
    lambda: np.zeros(3, [("a", "f4")]),
    lambda: np.zeros(3, ">f4"),
    lambda: np.zeros(3, np.longdouble),
    lambda: np.ma.masked_invalid([0, np.nan, 0]),
    lambda: HUGE,
    lambda: 10**5000,
    lambda: [10**400] * 3,
    lambda: "\n\x1b" * 100_000,
    lambda: "\ud800",
    lambda: b"abc",
    lambda: None,
    lambda: float("nan"),
]
