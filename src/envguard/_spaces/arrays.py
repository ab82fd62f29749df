"""The diagnosis of one array: its type, shape, dtype and elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._codes import CODES
from .._libraries import package_of
from .._text import show, show_exception, type_name
from .._violation import Finding
from .model import Array, Role
from .site import Site
from .tensors import beside, dtype_kind, dtype_name, element, first_true, is_traced, library_of

_MOST_AXES = 32


def diagnose_array(node: Array, value: Any, site: Site) -> Iterator[Finding]:
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        # Measured before it is converted, since NumPy would follow a cyclic or enormous list to its end.
        shape = _nested_shape(value)
        if shape != node.shape and (math.prod(shape) > 100_000 or len(shape) >= _MOST_AXES):
            yield _wrong_shape(node, shape, site)
            return
    try:
        array = as_array(value)
    except Exception as error:
        hidden = None if isinstance(value, tuple) else f"it cannot be made an array: {show_exception(error)}"
        yield site.wrong_type(value, _wanted(node), hidden)
        return
    if dtype_kind(array) not in "biuf" or (node.kind == "Discrete" and isinstance(value, np.bool_)):
        yield site.wrong_type(value, _wanted(node), _why_not_numbers(value))
        return
    fits = tuple(array.shape) == node.shape
    if not fits:
        yield _wrong_shape(node, tuple(array.shape), site)
    if not is_traced(array):
        findings = [
            *(_diagnose_form(node, value, array, site) if fits else ()),
            *_diagnose_elements(node, array, site, fits),
        ]
        yield from sorted(findings, key=lambda finding: CODES[finding.code].level != "error")


def as_array(value: Any) -> Any:
    """The value as a NumPy array, or as it is where it belongs to torch, JAX or CuPy."""
    if library_of(value):
        return value
    with np.errstate(all="ignore"):
        return np.asarray(value)


def dtype_code(node: Array, kind: str, name: str, role: Role) -> str | None:
    """The name of the code, if any, for elements of this dtype. The fast test asks this too."""
    if node.kind == "MultiBinary":
        return None
    if role.is_action:
        return "dtype" if kind == "f" and not node.is_box else None
    if kind == "f" and node.dtype.kind != "f":
        return "float"
    if node.is_box:
        return None if name == node.dtype.name else "dtype"
    return None if node.kind == "Discrete" or np.can_cast(name, node.dtype) else "dtype"


def _diagnose_form(node: Array, value: Any, array: Any, site: Site) -> Iterator[Finding]:
    has_dtype = array is value or isinstance(value, np.ndarray | np.generic) or type_name(value) == "LazyFrames"
    if not has_dtype and node.is_box and node.shape and not site.role.is_action:
        text = f"{site.subject} of type {type_name(value)}, but {site.space_name} is a Box, which holds arrays"
        convert = f"return np.asarray({site.value_name}, dtype=np.{node.dtype})"
        yield site.finding("list", text, expected="ndarray", actual=type_name(value), fix=convert)
    name = dtype_name(array)
    code = dtype_code(node, dtype_kind(array), name, site.role)
    # Python numbers have no width, and JAX narrows everything to 32 bits by itself.
    widthless = not has_dtype or package_of(value) in ("jax", "jaxlib")
    if code is None or (code == "dtype" and widthless and not site.role.is_action) or not site.wants(code):
        return
    text = f"{site.subject} of dtype {name}, but {site.space_name} has dtype {node.dtype}"
    cast = f"return {site.value_name}.astype(np.{node.dtype}), or declare dtype=np.{name} in the space"
    fix = cast if code == "dtype" and not site.role.is_action else None
    yield site.finding(code, text, expected=node.dtype.name, actual=name, fix=fix)


def _diagnose_elements(node: Array, array: Any, site: Site, fits: bool) -> Iterator[Finding]:
    floats = dtype_kind(array) == "f"
    if floats and site.wants("nan"):
        index = first_true(~(library_of(array) or np).isfinite(array))
        if index is not None:
            cause = "the policy produced it: its weights or its input hold NaN or inf" if site.role.is_action else None
            yield _bad_element("nan", node, array, index, site, "needs finite numbers", "a finite number", cause)
            return
    if not fits:
        return
    code = "bounds" if node.is_box else "range"
    if floats and not node.is_box:
        with np.errstate(all="ignore"):
            index = first_true(array % 1 > 0)
        if index is not None:
            name = "fraction" if site.role.is_action else "range"
            yield _bad_element(name, node, array, index, site, "holds whole numbers only", "a whole number")
    if site.wants(code) and (index := _first_outside(node, array, site.role)) is not None:
        low, high = (np.broadcast_to(bound, node.shape)[index] for bound in (node.low, node.high))
        allowed = f"{show(low)} to {show(high)}"
        cause = None
        if node.kind in ("Discrete", "MultiDiscrete") and element(array, index) == int(high) + 1:
            cause = f"a discrete space takes a count, not a maximum: {int(high) - int(low) + 1} choices end at {high}"
        yield _bad_element(code, node, array, index, site, f"allows {allowed}", allowed, cause)


def _first_outside(node: Array, array: Any, role: Role) -> tuple[int, ...] | None:
    if isinstance(array, np.ndarray):
        low, high = node.limits(role)
        with np.errstate(all="ignore"):
            if node.dtype.kind == "f" and not role.is_action:
                array = array.astype(node.dtype, copy=False)  # as the trainer's buffer will hold it
            # With one axis more, NumPy 1 does not narrow a single bound to the array's dtype.
            return first_true(((array[None] < low[None]) | (array[None] > high[None]))[0])
    key = role, type(array), str(getattr(array, "device", ""))
    if key not in node._on_device:
        bounds = [np.asarray(bound) for bound in node.limits(role)]
        wide = [bound if bound.dtype.kind == "f" else bound.astype(np.int64) for bound in bounds]
        unbounded = np.all(bounds[0] == -np.inf) and np.all(bounds[1] == np.inf)
        node._on_device[key] = None if unbounded else [beside(bound[None], array) for bound in wide]
    if node._on_device[key] is None:
        return None
    low, high = node._on_device[key]
    return first_true(((array[None] < low) | (array[None] > high))[0])


def _bad_element(
    name: str,
    node: Array,
    array: Any,
    index: tuple[int, ...],
    site: Site,
    rule: str,
    expected: str,
    cause: str | None = None,
) -> Finding:
    path = site.value_name + (f"[{', '.join(map(str, index))}]" if index else "")
    actual = show(element(array, index))
    text = f"{path} = {actual}, but {site.space_name} {rule}"
    env_index = index[0] if node.batched and index and len(array) == node.shape[0] else site.env_index
    return site.finding(name, text, path=path, expected=expected, actual=actual, cause=cause, env_index=env_index)


def _wrong_shape(node: Array, shape: tuple[int, ...], site: Site) -> Finding:
    wanted = node.shape
    if node.batched:
        rule = f"{wanted[0]} sub-environments need shape {wanted}"
    else:
        rule = f"{site.space_name} " + (f"has shape {wanted}" if wanted else "holds one number, of shape ()")
    if site.role.is_action:
        fix = f"send shape {wanted}" if wanted else "send one number, such as action.item()"
    else:
        fix = f"return shape {wanted}, or declare shape {shape[node.batched :]} in {site.space_name}"
    text = f"{site.subject} of shape {shape}, but {rule}"
    return site.finding("shape", text, expected=str(wanted), actual=str(shape), cause=_why(shape, node), fix=fix)


def _why(shape: tuple[int, ...], node: Array) -> str | None:
    wanted = node.shape
    if shape == (1, *wanted):
        return "a batch axis was left on: take element [0]"
    if shape == (*wanted, 1):
        return "there is an extra last axis: use squeeze(-1)"
    if node.batched and shape == wanted[1:]:
        return "the batch axis is missing"
    if len(shape) > 1 and shape[1:] == wanted:
        return f"this looks like a batch of {shape[0]}"
    if sorted(shape) == sorted(wanted):
        return "the axes are swapped (rows for columns, or channels first for last): use transpose"
    if math.prod(shape) == math.prod(wanted):
        return "it has the right number of elements: use reshape"
    return None


def _nested_shape(value: Any) -> tuple[int, ...]:
    """The shape that a nested list has if it is not ragged."""
    shape: list[int] = []
    while isinstance(value, Sequence) and not isinstance(value, str | bytes) and len(shape) < _MOST_AXES:
        shape.append(len(value))
        value = value[0] if len(value) else None
    return (*shape, *getattr(value, "shape", ()))


def _wanted(node: Array) -> str:
    if not node.shape:
        return "a number" if node.is_box else "an integer"
    return f"an array of shape {node.shape} and dtype {node.dtype}"


def _why_not_numbers(value: Any) -> str | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUS":
        odd = [item for item in value.flat[:1000] if not isinstance(item, int | float | np.number)]
        if odd:
            return f"it holds {show(odd[0])}, a {type_name(odd[0])}, where only numbers belong"
        return "it holds numbers as Python objects, as a row of a mixed table does: use astype"
    return None
