"""Stable-Baselines3's VecEnv: four values, a list of infos, and a reset on the step that ends an episode."""

from __future__ import annotations

from collections.abc import Iterator
from operator import countOf
from typing import Any

import numpy as np

from .._libraries import package_of
from .._rules import batches
from .._rules.aliasing import reachable
from .._stack.layers import has_layer
from .._violation import Finding
from .batch import BatchMonitor

__tracebackhide__ = True


class SB3Monitor(BatchMonitor):
    flag_names = ("dones",)

    def set_up(self) -> None:
        if has_layer(self.layers, "VecNormalize"):  # it returns scaled float32 and keeps the space
            self.muted.codes |= {"obs.bounds", "obs.dtype", "obs.float"}
        if has_layer(self.layers, "VecFrameStack"):  # it pads with zeros, and returns its own buffer
            self.muted.codes |= {"obs.bounds", "obs.overwritten"}
        if any(package_of(layer) == "supersuit" for layer in self.layers):
            self.muted.codes |= {"flag.int", "obs.overwritten"}
        super().set_up()

    def judge_reset(self, held: list[Any]) -> Iterator[Finding]:
        self.exposed = reachable(held, 0) if self.watches_observations else ()
        yield from self.read_spaces()
        yield from self.judge_observations(held[0], [{}] * self.size)

    def judge_infos(self, infos: Any) -> Iterator[Finding]:
        return batches.judge_info_list(infos, self.size)

    def infos_ok(self, infos: Any) -> bool:
        return type(infos) in (list, tuple) and len(infos) == self.size == countOf(map(type, infos), dict)

    def as_five(self, result: Any) -> Any:
        observations, rewards, dones, infos = result
        cut_off = np.array([bool(info.get("TimeLimit.truncated")) for info in infos])
        return observations, rewards, np.logical_and(dones, ~cut_off), np.logical_and(dones, cut_off), infos

    def judge_render(self, result: Any, *args: Any, **kwargs: Any) -> Iterator[Finding]:
        return iter(())  # SB3 tiles, shows or drops the frames itself
