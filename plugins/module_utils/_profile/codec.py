"""Checked dataclasses to JSON data and back, for what Airlock itself stores and sends.

Field names are thereby stored formats: add fields with a default, and rename none without a migration.
Decoding checks every value against its annotation. An error names the field and quotes nothing, since the data may
hold secrets. What people write is read by `node`, never by this.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_JSON_TYPES = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: "a list",
    dict: "a mapping",
}


class WrongShape(ValueError):
    def __init__(self, field: str, fault: str) -> None:
        super().__init__(f"{field.removeprefix('.') or 'it'} {fault}")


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
    """Fields may be dataclasses, enums, `X | None`, `tuple[X, ...]`, `Mapping[str, X]` and JSON's own types."""
    return typing.cast(T, _decode(kind, data, ""))


def _decode(kind: Any, data: Any, field: str) -> Any:
    if kind in _JSON_TYPES:
        return _checked(kind, data, field)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None else _decode(arguments[0], data, field)
    if origin is tuple:
        items = enumerate(_checked(list, data, field))
        return tuple(_decode(arguments[0], item, f"{field}[{index}]") for index, item in items)
    if origin in (dict, Mapping):
        return {key: _decode(arguments[1], item, f"{field}.*") for key, item in _checked(dict, data, field).items()}
    if isinstance(kind, enum.EnumType):
        try:
            return kind(data)
        except ValueError:
            raise WrongShape(field, "is none of its choices") from None
    return _decode_dataclass(kind, _checked(dict, data, field), field)


def _checked(kind: type, data: Any, field: str) -> Any:
    """A whole number is a number too, and true is neither. Ansible hands over subclasses, as of `str`."""
    is_sound = isinstance(data, (int, float) if kind is float else kind) and isinstance(data, bool) == (kind is bool)
    if not is_sound or (isinstance(data, float) and not math.isfinite(data)):
        raise WrongShape(field, f"is not {_JSON_TYPES[kind]}")
    return data


def _decode_dataclass(kind: Any, data: Mapping[str, Any], field: str) -> Any:
    hints, required = _fields(kind)
    if data.keys() - hints.keys():
        raise WrongShape(field, "has an unknown field")
    if missing := required - data.keys():
        raise WrongShape(f"{field}.{min(missing)}", "is missing")
    return kind(**{name: _decode(hints[name], item, f"{field}.{name}") for name, item in data.items()})


@functools.cache
def _fields(kind: Any) -> tuple[dict[str, Any], set[str]]:
    """Each field's type, and the names of those that have no default."""
    hints, fields = typing.get_type_hints(kind), [field for field in dataclasses.fields(kind) if field.init]
    required = {field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING}
    return {field.name: hints[field.name] for field in fields}, required
