"""Gymnasium's VectorEnv."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._libraries import package_of
from .._rules import batches
from .._rules.batches import NEXT_STEP, SAME_STEP
from .._rules.render import judge_render
from .._spaces.model import Node, Role, as_batch, is_space, model
from .._stack.layers import first_own, has_layer, own
from .._violation import Finding
from .batch import BatchMonitor

__tracebackhide__ = True


class VectorMonitor(BatchMonitor):
    def set_up(self) -> None:
        layers = self.layers
        # The attribute first: instances may share one metadata dict.
        mode = first_own(layers, "autoreset_mode") or (getattr(self.env, "metadata", None) or {}).get("autoreset_mode")
        # SuperSuit's follow SB3: spaces of one sub-environment, a list of infos, and flags as bytes.
        self.from_supersuit = any(package_of(layer) == "supersuit" for layer in layers)
        self.mode_is_declared = mode is not None and not self.from_supersuit
        self.mode = SAME_STEP if self.from_supersuit else getattr(mode, "value", mode) or NEXT_STEP
        self.lists_infos = self.from_supersuit or has_layer(layers, "DictInfoToList")
        self.pays_on_reset = any(package_of(layer) != "gymnasium" for layer in layers[:-1]) or has_layer(
            layers, "VectorRewardWrapper"
        )
        if self.from_supersuit:
            self.muted.codes.add("flag.int")
        if own(layers[-1], "copy") is False or self.from_supersuit:
            self.muted.codes.add("obs.overwritten")
        self.resetting: tuple[tuple[Any, ...], dict[str, Any]] = (), {}
        super().set_up()

    def model_of(self, role: Role, space: Any) -> Node:
        if self.from_supersuit:
            return super().model_of(role, space)
        single = getattr(self.env, f"single_{role.space_name}", None)
        return as_batch(model(space), model(single if is_space(single) else space))

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        options = kwargs.get("options")
        # Read now, since SyncVectorEnv takes it out of the options.
        which = options.get("reset_mask") if isinstance(options, dict) else None
        if type(which) is not np.ndarray or which.shape != (self.size,) or not self.order.started:
            return super().reset(*args, **kwargs)
        return self.reset_some(which.astype(bool), args, kwargs)

    def reset_some(self, which: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.call = "reset", args, kwargs
        try:
            held = [self.make_call(self.env.reset, *args, **kwargs)]
            indices, ended = which.nonzero()[0], () if self.ended is None else self.ended
            self.clocks.restart(indices, self.steps)
            # Their next episode was counted when the last one ended.
            self.clocks.uncount(np.intersect1d(indices, ended).astype(int))
            waiting = np.setdiff1d(ended, indices).astype(int)
            self.ended = waiting if len(waiting) else None
            self.judge(self.judge_reset(held))
        finally:
            self.call = None
        return held[0]

    def reset_async(self, *args: Any, **kwargs: Any) -> Any:
        self.resetting = args, kwargs
        return self.env.reset_async(*args, **kwargs)

    def reset_wait(self, *args: Any, **kwargs: Any) -> Any:
        held = [self.make_call(self.env.reset_wait, *args, **kwargs)]
        self.steps = 0
        self.finish_reset(held, *self.resetting)
        return held[0]

    def judge_infos(self, infos: Any) -> Iterator[Finding]:
        return batches.judge_info_list(infos, self.size) if self.lists_infos else super().judge_infos(infos)

    def judge_render(self, result: Any, *args: Any, **kwargs: Any) -> Iterator[Finding]:
        for frame in result if isinstance(result, tuple | list) else ():
            yield from judge_render(self.env.render_mode, frame)
