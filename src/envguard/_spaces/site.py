"""Where in a value the diagnosis is looking."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._levels import Muted
from .._text import show_typed
from .._violation import Finding
from .model import Role, child_key


class Site(NamedTuple):
    role: Role
    muted: Muted
    path: str = ""  # into the value
    key: str = ""  # into the space, which is the same for all items of a sequence or batch
    env_index: int | None = None

    def child(self, name: Any) -> Site:
        return self._replace(path=child_key(self.path, name), key=child_key(self.key, name))

    def item(self, index: int) -> Site:
        return self._replace(path=child_key(self.path, index))

    def attribute(self, name: str) -> Site:
        return self._replace(path=f"{self.path}.{name}", key=f"{self.key}.{name}")

    def wants(self, name: str) -> bool:
        return not self.muted(f"{self.role.family}.{name}", self.key)

    @property
    def value_name(self) -> str:
        return self.role.noun + self.path

    @property
    def subject(self) -> str:
        return self.value_name if self.path else f"an {self.role.noun}"

    @property
    def space_name(self) -> str:
        return self.role.space_name + self.key

    def finding(self, name: str, text: str, **fields: Any) -> Finding:
        fields = {"path": self.value_name, "env_index": self.env_index} | fields
        return Finding(f"{self.role.family}.{name}", f"{self.role.verb} {text}", key=self.key, **fields)

    def wrong_type(self, value: Any, wanted: str, cause: str | None = None) -> Finding:
        actual = show_typed(value)
        text = f"{self.value_name} = {actual}, but {self.space_name} needs {wanted}"
        return self.finding("type", text, expected=wanted, actual=actual, cause=cause or self._likely_cause(value))

    def _likely_cause(self, value: Any) -> str | None:
        if value is None:
            return "a branch may have no return statement, or a value was never set"
        if type(value) is not tuple or len(value) != 2:
            return None
        if self.role.is_action:
            return "this may be the whole result of predict(): use action, _ = model.predict(observation)"
        if isinstance(value[1], dict):
            return "this tuple looks like the whole (observation, info) pair of an inner reset()"
        return None
