"""Checked dataclasses to JSON data and back, for what Airlock itself stores and sends.

Field names are thereby stored formats: add fields with a default, and rename none without a migration.
What people write is read by `node`, never by this.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_hints = functools.cache(typing.get_type_hints)


def encode(value: object) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    return value


def decode(kind: type[T], data: object) -> T:
    """Fields may be dataclasses, enums, `X | None`, `tuple[X, ...]`, `Mapping[str, X]` and JSON's scalars."""
    return typing.cast(T, _decode(kind, data))


def _decode(kind: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if data is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _decode(arguments[0], data)
    if origin is tuple:
        return tuple(_decode(arguments[0], item) for item in data)
    if origin in (dict, Mapping):
        return {key: _decode(arguments[1], item) for key, item in data.items()}
    if isinstance(kind, enum.EnumType):
        return kind(data)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{name: _decode(hints[name], item) for name, item in data.items()})
    return data
