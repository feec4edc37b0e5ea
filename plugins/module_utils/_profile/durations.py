"""Durations such as 15m and 1h30m."""

from __future__ import annotations

import re

from .node import Node, quoted

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,6}) ?([smhd]) ?"


def parse_duration(text: str) -> int:
    """A positive number of seconds."""
    seconds = sum(int(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if not seconds or not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{quoted(text)} is not a duration; write whole s, m, h or d above zero, such as 8h or 1h30m")
    return seconds


def read_duration(node: Node) -> int | None:
    if isinstance(node.value, int | float) and not isinstance(node.value, bool):
        node.refuse(f"{node.written or node.value} has no unit; write a duration such as 8h or 1h30m")
        return None
    return node.parsed(parse_duration, None)
