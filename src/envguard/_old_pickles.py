"""Opens the pickles of 0.1.0, which name private classes that no longer exist.

Each such class is served as a stand-in that only holds what was pickled, and that is then converted.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

_CLASSES = {
    "_monitors": "",
    "_monitors.aec": "AECMonitor",
    "_monitors.parallel": "ParallelMonitor",
    "_monitors.rllib": "RLlibMonitor",
    "_monitors.sb3": "SB3Monitor",
    "_monitors.single": "SingleMonitor FourValueMonitor",
    "_monitors.tensors": "TensorMonitor Undecided",
    "_monitors.vector": "VectorMonitor",
    "_monitors.workers": "Workers",
    "_rules.agents": "Roster",
    "_rules.batches": "Clocks",
    "_rules.declared": "Declared",
    "_rules.episode": "Limit",
    "_rules.masks": "Mask BatchMask",
    "_rules.order": "Order",
    "_rules.turns": "Ledger",
    "_spaces": "",
    "_spaces.model": "Role Array Keyed Product Repeated Choice Graph Text Custom Anything",
    "_spaces.site": "Site",
    "_stack.limits": "Limits",
}


class StandIn:
    step = observe = last = None  # a guard held these bound methods
    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> StandIn:
        self = super().__new__(cls)
        self.arguments = arguments  # of a named tuple
        return self

    def __setstate__(self, state: Any) -> None:
        if type(state) is tuple and len(state) == 2:  # a class with slots
            state = state[1]
        vars(self).update(state if isinstance(state, dict) else {"arguments": state})


def stand_in(name: str) -> type:
    return type(name, (StandIn,), {})


def serve_old_modules() -> None:
    for name, classes in _CLASSES.items():
        module = sys.modules[f"envguard.{name}"] = ModuleType(f"envguard.{name}", "It serves the pickles of 0.1.0.")
        vars(module).update({each: stand_in(each) for each in classes.split()}, __path__=[])


def own_attributes(guard: dict[str, Any]) -> dict[str, Any]:
    """What a user or a subclass had set on an old guard itself."""
    ours = {"env", "_monitor", "_saved_kwargs", "_cached_spec"}
    return {name: value for name, value in guard.items() if name not in ours and value is not None}


def converted(guard: dict[str, Any]) -> dict[str, Any]:
    """From the attributes of an old guard to what a guard pickles now."""
    monitor = guard["_monitor"]
    state: dict[str, Any] = {}
    if type(monitor).__name__ == "Undecided":
        state["is_settled"], monitor = monitor.decided, monitor.chosen
    old, order = vars(monitor), monitor.order
    state |= {name: old[name] for name in ("spaces_are_batched", "spaces_seen", "turns", "flagged") if name in old}
    state |= {"number": monitor.episode, "steps": monitor.steps, "overridden": tuple(monitor.levels.items())}
    state |= {"started": order.started, "ending": order.ending, "closed": order.closed, "given": monitor.muted.given}
    state.setdefault("spaces_seen", monitor.episode > 0)
    for name, declared in (("observation_space", monitor.observations), ("action_space", monitor.actions)):
        state[name] = []
        for agent, each in declared.items() if isinstance(declared, dict) else [(None, declared)]:
            _, is_known, is_rebuilt, space, node = each.arguments
            spec = _spec(node, is_grouped="spaces_are_batched" in old and name == "observation_space")
            state[name] += [agent, space, spec] if is_known else []
            state["rebuilt"] = state.get("rebuilt") or is_rebuilt
    masks = old.get("masks") or {None: old.get("mask")}
    state["masks"] = {agent: _mask(mask, old.get("acting")) for agent, mask in masks.items() if _is_usable(mask)}
    if roster := old.get("roster"):
        state |= {"live": roster.live, "finished": roster.finished, "possible": roster.possible}
        state["seen"] = set(monitor.observations)
    if ledger := old.get("ledger"):
        state |= {"sums": ledger.owed, "collected": ledger.collected, "current": monitor.mover}
    if clocks := old.get("clocks"):
        steps = [tick - (monitor.__dict__.get("mode") == "NextStep") for tick in clocks._ticks]
        state |= {"began": clocks._began, "episodes": clocks._episodes, "ended": monitor.ended}
        state["restarts"] = list(zip(clocks._indices, steps, strict=True))
    return {"options": monitor.options, "state": state}


def _is_usable(mask: Any) -> bool:
    return mask is not None and bool(mask.allowed.shape[1] == mask.size if hasattr(mask, "allowed") else mask.parts)


def _mask(mask: Any, acting: Any) -> tuple[str, Any]:
    return mask.path, mask.allowed | ~acting[:, None] if hasattr(mask, "allowed") else b"".join(mask.parts)


def _spec(node: Any, is_grouped: bool = False) -> Any:
    from ._specs.base import spec_named  # not at the top, since `import envguard` runs this module

    if is_grouped and "policy" not in vars(node).get("children", ()):
        return spec_named("PolicyGroup", _spec(node))
    match type(node).__name__:
        case "Array":
            return spec_named("Array", node.kind, node.shape, node.dtype, node.low, node.high, node.batched)
        case "Keyed":
            return spec_named("Dict", {key: _spec(child) for key, child in node.children.items()})
        case "Product":
            return spec_named("Tuple", tuple(map(_spec, node.children)), node.batched)
        case "Repeated":
            return spec_named("Sequence", _spec(node.item), node.stacked)
        case "Choice":
            return spec_named("OneOf", tuple(map(_spec, node.options)))
        case "Graph":
            return spec_named("Graph", _spec(node.node), node.edge and _spec(node.edge))
        case "Text":
            return spec_named("Text", node.shortest, node.longest, node.characters)
        case "Custom":
            return spec_named("Custom", node.space)
    return spec_named("Spec")
