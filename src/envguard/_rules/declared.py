"""Declared spaces: that they exist and stay as they are, and that values fit them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .._levels import Muted
from .._spaces.diagnosis import diagnose
from .._spaces.fast import NO_FORM, always, common_choices, compile_test, usual_form
from .._spaces.model import Anything, Node, Role, is_space, model
from .._spaces.site import Site
from .._text import show, show_exception, show_typed
from .._violation import Finding

Reader = Callable[[], Any]


class Declared:
    """One observation or action space. `ok(value)` is its fast test."""

    __slots__ = ("choices", "form", "known", "node", "ok", "rebuilt", "site", "space")

    def __init__(self, role: Role, muted: Muted) -> None:
        self.site = Site(role, muted)
        self.known = False
        self.rebuilt = False  # every read gives a new object, so only a comparison would show a change
        self.space: Any = None
        self.node: Node = Anything()
        self.ok: Callable[[Any], bool] = always
        self.form = NO_FORM
        self.choices: frozenset[int] = frozenset()

    def read(
        self, reader: Reader, to_model: Callable[[Any], Node] = model, like: Declared | None = None
    ) -> Iterator[Finding]:
        """Take the space as it is now. If it equals that of `like`, they share one compiled test."""
        name = self.site.role.space_name
        try:
            space = reader()
        except Exception as error:
            yield Finding("space.missing", f"{name} cannot be read: {show_exception(error)}", path=name, key=name)
            return
        if space is None:
            yield Finding("space.missing", f"{name} is None", path=name, key=name)
        elif not is_space(space):
            yield not_a_space(name, space)
        elif space is not self.space:
            old, node = self.space, like.node if like is not None and like.space is space else to_model(space)
            # A trainer may have changed the old space in place, so either form of it counts.
            changed = self.known and node != self.node and node != to_model(old)
            self.space, self.known = space, True
            if like is not None and (node is like.node or node == like.node):
                self.node = like.node
                self.compile_like(like)
            elif node != self.node:
                self.node = node
                self.compile()
            if changed:
                text = f"{name} was {show(old)} when the run began, and is now {show(space)}"
                yield Finding("space.changed", text, path=name, expected=show(old), actual=show(space), key=name)

    def judge_identity(self, reader: Reader) -> Iterator[Finding]:
        name = self.site.role.space_name
        if self.known and reader() is not self.space:
            self.rebuilt = True
            yield Finding("space.rebuilt", f"{name} is a new object each time it is read", path=name, key=name)

    def compile(self) -> None:
        self.ok, self.choices = compile_test(self.node, self.site), common_choices(self.node)
        self.form = NO_FORM if self.ok is always else usual_form(self.node, self.site)

    def compile_like(self, other: Declared) -> None:
        self.ok, self.choices, self.form = other.ok, other.choices, other.form

    def judge(self, value: Any) -> Iterator[Finding]:
        return iter(()) if self.ok(value) else diagnose(self.node, value, self.site)

    # The compiled test is a closure, which pickle refuses.
    def __getstate__(self) -> tuple[Any, ...]:
        return self.site, self.known, self.rebuilt, self.space, self.node

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.site, self.known, self.rebuilt, self.space, self.node = state
        self.compile()


def not_a_space(name: str, space: Any) -> Finding:
    cause = None
    if type(space) is tuple and len(space) == 1 and is_space(space[0]):
        cause = "a comma at the end of the line made it a tuple"
    elif isinstance(space, dict | list | tuple):
        cause = f"several spaces go in a gymnasium.spaces.{'Dict' if isinstance(space, dict) else 'Tuple'}"
    elif callable(space):
        cause = "it is a method or a class, where an attribute that holds a space is needed"
    text = f"{name} is {show_typed(space)}, which is no Space"
    return Finding("space.type", text, path=name, expected="a Space", actual=show_typed(space), cause=cause, key=name)


def of_agent(agent: Any, findings: Iterator[Finding]) -> Iterator[Finding]:
    return (replace(finding, agent=agent) for finding in findings)
