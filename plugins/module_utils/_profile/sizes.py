"""Sizes such as 512MiB and 20GB."""

from __future__ import annotations

import re
from fractions import Fraction

from .node import Node, quoted

MAX_SIZE = 2**63 - 1
UNITS = {
    "B": 1,
    "KB": 10**3,
    "MB": 10**6,
    "GB": 10**9,
    "TB": 10**12,
    "KiB": 2**10,
    "MiB": 2**20,
    "GiB": 2**30,
    "TiB": 2**40,
}

_FACTORS = {"": 1} | {unit.lower(): factor for unit, factor in UNITS.items()}
_SIZE = re.compile(r"(-?[0-9]{1,30}(?:\.[0-9]{1,30})?)\s?([A-Za-z]*)")


def parse_size(text: str) -> int:
    """A positive number of bytes; a fraction of a larger unit is rounded down."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{quoted(text)} is not a size; write a number and a unit, such as 512MiB or 1.5GB")
    number, unit = match[1], match[2].lower()
    if unit in ("k", "m", "g", "t"):
        stem = number + unit.upper()
        raise ValueError(f"{quoted(text)} is ambiguous; write {stem}iB (powers of 1024) or {stem}B (powers of 1000)")
    if unit not in _FACTORS:
        raise ValueError(f"{quoted(text)} has an unknown unit; use one of {', '.join(UNITS)}")
    if _FACTORS[unit] == 1 and "." in number:
        raise ValueError(f"{quoted(text)} is a fraction of a byte; add a unit, such as GiB")
    size = int(Fraction(number) * _FACTORS[unit])
    if not 1 <= size <= MAX_SIZE:
        raise ValueError(f"{quoted(text)} is out of range; a size is positive and below 2^63 bytes")
    return size


def format_size(size: int) -> str:
    """The size in the largest unit that divides it."""
    factor, unit = max((factor, unit) for unit, factor in UNITS.items() if size % factor == 0)
    return f"{size // factor}{unit}"


def read_size(node: Node, default: int = 0) -> int:
    if isinstance(node.value, int) and not isinstance(node.value, bool):
        return node.integer(1, MAX_SIZE, default)
    if isinstance(node.value, float):
        node.refuse(f"{node.written or node.value} is not a whole number of bytes; add a unit, such as GiB")
        return default
    return node.parsed(parse_size, default)
