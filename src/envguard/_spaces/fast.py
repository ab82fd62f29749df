"""The step path: a model compiled into a test that answers "surely fine?".

Whatever a test passes, the diagnosis passes too. Tests look at exact types only, so they run none of the user's code
beyond a custom space's `contains`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray

from .._codes import CODES, family_of
from .arrays import dtype_code
from .elements import Test, elements_test, finite
from .model import Anything, Array, Custom, Keyed, Node, Product, Repeated, Text
from .site import Site

INTEGERS = frozenset({int, *(np.dtype(letter).type for letter in np.typecodes["AllInteger"])})
_NUMBERS = frozenset({int, float})


Form = tuple[Any, Any, Test | None]
NO_FORM: Form = None, None, None


def always(value: Any) -> bool:
    return True


def never(value: Any) -> bool:
    return False


def compile_test(node: Node, site: Site) -> Test:
    if all(code in site.muted.codes for code in CODES if family_of(code) == site.role.family):
        return always
    return _compile(node, site)


def _compile(node: Node, site: Site) -> Test:
    match node:
        case Array(kind="Discrete", shape=()):
            return _discrete(node, site)
        case Array():
            return _array(node, site)
        case Keyed():
            return _keyed(node, site)
        case Product():
            return _product(node, site)
        case Repeated(stacked=False):
            item = _compile(node.item, site)
            return lambda value: type(value) is tuple and all(map(item, value))
        case Text():
            fits = range(node.shortest, node.longest + 1)
            return lambda value: type(value) is str and len(value) in fits and node.characters.issuperset(value)
        case Custom():
            return _custom(node) if site.wants("range") else always
        case Anything():
            return always
    return never


def usual_form(node: Node, site: Site) -> Form:
    """The dtype, the shape and the test of the elements, for a step path that cannot spare a call."""
    return (node.dtype, node.shape, _elements(node, node.dtype, site)) if isinstance(node, Array) else NO_FORM


def common_choices(node: Node) -> frozenset[int]:
    """The first values of a Discrete space. For one of the INTEGERS, a set is quicker than two comparisons."""
    if not (isinstance(node, Array) and node.kind == "Discrete" and not node.shape):
        return frozenset()
    return frozenset(range(int(node.low), min(int(node.high) + 1, int(node.low) + 64)))


def _discrete(node: Array, site: Site) -> Test:
    low, high = (int(node.low), int(node.high)) if site.wants("range") else (-(2**63), 2**63 - 1)
    common = common_choices(node)
    as_array = _array(node, site)

    def test(value: Any) -> bool:
        if type(value) in INTEGERS:
            return value in common or low <= int(value) <= high
        return as_array(value)

    return test


def _array(node: Array, site: Site) -> Test:
    dtype, shape = node.dtype, node.shape
    by_dtype = {dtype: _elements(node, dtype, site)}
    elements = by_dtype[dtype]
    takes_lists = len(shape) == 1 and (site.role.is_action or not node.is_box or not site.wants("list"))
    any_shape = not site.wants("shape")

    def test(value: Any) -> bool:
        if type(value) is ndarray and value.dtype is dtype and value.shape == shape:
            return elements is None or elements(value)
        return unusual(value)

    def unusual(value: Any) -> bool:
        if type(value) is list and takes_lists and len(value) == shape[0] and _NUMBERS.issuperset(map(type, value)):
            value = np.array(value)
        elif not shape and type(value) is dtype.type:
            value = np.asarray(value)
        if type(value) is not ndarray or value.dtype.kind not in "biuf":
            return False
        if value.shape != shape:
            return any_shape and finite(value)
        if value.dtype not in by_dtype:
            by_dtype[value.dtype] = _elements(node, value.dtype, site)
        elements = by_dtype[value.dtype]
        return elements is None or elements(value)

    return test


def _elements(node: Array, dtype: np.dtype[Any], site: Site) -> Test | None:
    code = dtype_code(node, dtype.kind, dtype.name, site.role)
    if (code and site.wants(code)) or not dtype.isnative or dtype.itemsize > 8:
        return never
    if site.wants("bounds" if node.is_box else "range"):
        in_bounds = elements_test(dtype, node.shape, *node.limits(site.role))
    elif site.wants("nan"):
        in_bounds = elements_test(dtype, node.shape, np.array(-np.inf), np.array(np.inf))
    else:
        in_bounds = None
    if dtype.kind == "f" and not node.is_box:
        return lambda array: (in_bounds is None or in_bounds(array)) and 0 not in (array == np.rint(array)).tobytes()
    return in_bounds


def _keyed(node: Keyed, site: Site) -> Test:
    tests = [(key, _compile(child, site.child(key))) for key, child in node.children.items()]
    any_keys = not site.wants("keys")

    def test(value: Any) -> bool:
        # A defaultdict is safe here, since only keys that are in it are read.
        if not isinstance(value, dict) or (len(value) != len(tests) and not any_keys):
            return False
        for key, fits in tests:  # noqa: SIM110 (a generator is slower)
            if not (fits(value[key]) if key in value else any_keys):
                return False
        return True

    return test


def _product(node: Product, site: Site) -> Test:
    tests = [_compile(child, site if node.batched else site.child(index)) for index, child in enumerate(node.children)]

    def test(value: Any) -> bool:
        if (type(value) is not tuple and type(value) is not list) or len(value) != len(tests):
            return False
        for fits, part in zip(tests, value):  # noqa: B905, SIM110 (both are slower)
            if not fits(part):
                return False
        return True

    return test


def _custom(node: Custom) -> Test:
    def test(value: Any) -> bool:
        try:
            return bool(node.space.contains(value))
        except Exception:
            return False

    return test
