"""The slow path: finds where in a value the fault lies, and words it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from .._text import count, mistaken_key, show, show_all, show_exception, type_name
from .._violation import Finding
from .arrays import diagnose_array
from .model import Array, Choice, Custom, Graph, Keyed, Node, Product, Repeated, Text, stacked
from .site import Site
from .tensors import is_array


def diagnose(node: Node, value: Any, site: Site) -> Iterator[Finding]:
    match node:
        case Array():
            yield from diagnose_array(node, value, site)
        case Keyed():
            yield from _keyed(node, value, site)
        case Product():
            yield from _product(node, value, site)
        case Repeated():
            yield from _repeated(node, value, site)
        case Choice():
            yield from _choice(node, value, site)
        case Graph():
            yield from _graph(node, value, site)
        case Text():
            yield from _text(node, value, site)
        case Custom():
            yield from _custom(node, value, site)


def _keyed(node: Keyed, value: Any, site: Site) -> Iterator[Finding]:
    declared = node.children
    if not isinstance(value, dict):
        yield site.wrong_type(value, f"a dict with the keys {show_all(declared)}")
        return
    missing = [key for key in declared if key not in value]
    extra = list(islice((key for key in value if key not in declared), 100))
    if missing or extra:
        faults = [f"{word} {show_all(keys)}" for word, keys in (("with", extra), ("without", missing)) if keys]
        yield site.finding(
            "keys",
            f"{site.subject} {' and '.join(faults)}, but {site.space_name} has the keys {show_all(declared)}",
            expected=show_all(declared),
            actual=show_all(value),
            cause=mistaken_key(extra, missing),
        )
    for key, child in declared.items():
        if key in value:
            yield from diagnose(child, value[key], site.child(key))


def _product(node: Product, value: Any, site: Site) -> Iterator[Finding]:
    wanted = f"a tuple of {count(len(node.children), 'part')}"
    if not isinstance(value, tuple | list) and not (isinstance(value, np.ndarray) and value.ndim):
        yield site.wrong_type(value, wanted)
    elif len(value) != len(node.children):
        actual = f"{type_name(value)} of length {len(value)}"
        text = f"{site.subject} of length {len(value)} ({type_name(value)}), but {site.space_name} needs {wanted}"
        yield site.finding("length", text, expected=wanted, actual=actual)
    else:
        for index, child in enumerate(node.children):
            part = site.item(index)._replace(env_index=index) if node.batched else site.child(index)
            yield from diagnose(child, value[index], part)


def _repeated(node: Repeated, value: Any, site: Site) -> Iterator[Finding]:
    if node.stacked:
        yield from _stack(node.item, value, site)
    elif isinstance(value, tuple) or (isinstance(value, list) and site.role.is_action):
        for index, item in enumerate(value):
            yield from diagnose(node.item, item, site.item(index))
    else:
        yield site.wrong_type(value, "a tuple of any length")


def _stack(item: Node, value: Any, site: Site) -> Iterator[Finding]:
    size = _stack_size(item, value)
    if size is None:
        yield site.wrong_type(value, "items stacked along a first axis")
    elif size:
        yield from diagnose(stacked(item, size), value, site)


def _stack_size(item: Node, value: Any) -> int | None:
    if isinstance(item, Keyed | Product):
        parts = item.children if isinstance(item, Keyed) else dict(enumerate(item.children))
        if not parts:
            return 0
        first = next(iter(parts))
        try:
            return _stack_size(parts[first], value[first]) if isinstance(value, dict | tuple | list) else None
        except LookupError:
            return 1  # the diagnosis of the stack names the missing part
    return len(value) if isinstance(value, tuple | list) or (is_array(value) and value.ndim) else None


def _choice(node: Choice, value: Any, site: Site) -> Iterator[Finding]:
    if not (isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], int | np.integer)):
        yield site.wrong_type(value, "a pair (index of the chosen space, value)")
    elif not 0 <= value[0] < len(node.options):
        allowed = f"0 to {len(node.options) - 1}"
        text = f"{site.value_name}[0] = {show(value[0])}, but {site.space_name} has the choices {allowed}"
        yield site.finding("range", text, expected=allowed, actual=show(value[0]))
    else:
        yield from diagnose(node.options[value[0]], value[1], site.child(value[0])._replace(path=f"{site.path}[1]"))


def _graph(node: Graph, value: Any, site: Site) -> Iterator[Finding]:
    if not (isinstance(value, tuple) and type_name(value) == "GraphInstance"):
        yield site.wrong_type(value, "a GraphInstance(nodes, edges, edge_links)")
        return
    nodes, edges, links = value
    yield from _stack(node.node, nodes, site.attribute("nodes"))
    if edges is None and links is None:
        return
    if node.edge is None:
        yield site.attribute("edges").wrong_type(edges, "no edges or edge_links, as it has no edge_space")
        return
    yield from _stack(node.edge, edges, site.attribute("edges"))
    node_count, edge_count = _stack_size(node.node, nodes), _stack_size(node.edge, edges)
    if node_count is not None and edge_count is not None:
        ends = Array("MultiDiscrete", (edge_count, 2), np.dtype(np.int64), np.array(0), np.array(node_count - 1))
        yield from diagnose_array(ends, links, site.attribute("edge_links"))


def _text(node: Text, value: Any, site: Site) -> Iterator[Finding]:
    if not isinstance(value, str):
        yield site.wrong_type(value, "a str")
    elif not node.shortest <= len(value) <= node.longest:
        allowed = f"{node.shortest} to {node.longest} characters"
        text = f"{site.subject} of {count(len(value), 'character')}, but {site.space_name} allows {allowed}"
        yield site.finding("length", text, expected=allowed, actual=str(len(value)))
    elif strange := sorted(set(value) - node.characters):
        text = f"{site.subject} with {show_all(strange)}, which the charset of {site.space_name} does not have"
        cause = "by default a Text space has letters and digits only" if " " in strange else None
        yield site.finding("range", text, expected="characters of the charset", actual=show_all(strange), cause=cause)


def _custom(node: Custom, value: Any, site: Site) -> Iterator[Finding]:
    cause = None
    try:
        if not site.wants("range") or node.space.contains(value):
            return
    except NotImplementedError:
        return
    except Exception as error:
        cause = f"contains raised {show_exception(error)}"
    name = type_name(node.space)
    text = f"{site.value_name} = {show(value)}, which {site.space_name}, a {name}, does not contain"
    yield site.finding("range", text, expected=f"a value in {name}", actual=show(value), cause=cause)
