"""Reading settings from whatever the user keeps them in."""

from __future__ import annotations

import argparse
import dataclasses
import numbers
import re
import types
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from .._finding import Finding
from .._text import show, show_typed
from .table import Setting

_DEEPEST = 12
_NOTHING = ("", "null", "none", "~")
_NOT_TRAINING = re.compile(r"(^|[._])(eval|evaluation|test|val|validation|play)([._]|$)")


class Found(NamedTuple):
    key: str
    value: Any


def flatten(config: Any) -> dict[str, Any]:
    if _entries(config) is None:
        raise TypeError(f"config must be a mapping, a dataclass or an argparse.Namespace, not {show_typed(config)}")
    return dict(_walk(config, "", ()))


def _entries(config: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(config, Mapping):
        return [(key, _item(config, key)) for key in config]
    if dataclasses.is_dataclass(config):
        return [(field.name, getattr(config, field.name, None)) for field in dataclasses.fields(config)]
    return list(vars(config).items()) if isinstance(config, argparse.Namespace | types.SimpleNamespace) else None


def _item(config: Mapping[Any, Any], key: Any) -> Any:
    try:
        return config[key]
    except Exception:  # OmegaConf raises for a value that is missing, or that it cannot resolve
        return None


def _walk(config: Any, prefix: str, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    for key, value in _entries(config) or ():
        # Hydra writes +key and ++key, and command lines write --some-key.
        dotted = prefix + str(key).lstrip("+-").replace("-", "_")
        if _entries(value) is None:
            yield dotted, value
        elif id(value) not in above and len(above) < _DEEPEST:
            yield from _walk(value, f"{dotted}.", (*above, id(config)))


def look_up(setting: Setting, flat: dict[str, Any]) -> Found | Finding | None:
    for ending in setting.keys:
        keys = [key for key in flat if key == ending or (key.endswith(f".{ending}") and not _NOT_TRAINING.search(key))]
        found = [each for key in keys if (each := _read(setting, key, flat[key])) is not None]
        if not found:
            continue
        if setting.summed and all(isinstance(each, Found) for each in found):
            return Found(keys[0] if len(found) == 1 else ending, sum(each[1] for each in found))  # type: ignore[index]
        depth = min(_key_of(each).count(".") for each in found)
        first, *others = [each for each in found if _key_of(each).count(".") == depth]
        for other in others:
            if isinstance(first, Found) and isinstance(other, Found) and first.value != other.value:
                raise ValueError(
                    f"the config has both {first.key}={show(first.value)} and {other.key}={show(other.value)}; "
                    "pass only the part of it that belongs to this trainer"
                )
        return first
    return None


def _key_of(found: Found | Finding) -> str:
    return found.key if isinstance(found, Found) else found.path or ""


def _read(setting: Setting, key: str, value: Any) -> Found | Finding | None:
    text = value.strip().strip("'\"").lower() if isinstance(value, str) else None
    if value is None or text in _NOTHING:
        return None
    if setting.kind == "any":
        return Found(key, value)
    if setting.kind == "flag":
        return Found(key, bool(value) if text is None else text not in ("false", "0", "no", "off"))
    number = _whole_number(value if text is None else text)
    if (text if number is None else number) in setting.automatic:
        return None
    if number is not None and number >= setting.least:
        return Found(key, number)
    wanted = f"a whole number of {setting.least} or more"
    cause = "a variable was not filled in" if "$" in (text or "") else None
    fact = f"{key} is {show(value)}, but must be {wanted}"
    return Finding("training.value", fact, key, wanted, show(value), cause, f"set {key} to {wanted}")


def _whole_number(value: Any) -> int | None:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return None
    try:
        number = Decimal(str(value))
    except (InvalidOperation, ValueError):
        return None
    return int(number) if number.is_finite() and abs(number) < 2**63 and number == int(number) else None
