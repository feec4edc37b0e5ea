"""The formats of Guard's two files. The host creates and rebuilds them, and Guard alone keeps them up to date.

Guard never creates one, so a file that is missing or empty is always damage, and never a new sandbox's.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

SPENT, NAMES = "spent", "names"
SPENT_HEADER, NAMES_HEADER = b"airlock-spent 1\n", b"airlock-names 1\n"
_CELLS = struct.Struct("=7Q")  # in the order of guard/counters.py
SPENT_SIZE = len(SPENT_HEADER) + _CELLS.size
_MOST = 2**62


@dataclass(frozen=True)
class Totals:
    """Over a sandbox's life, but for the tokens."""

    bytes_in: int = 0
    bytes_out: int = 0
    model_requests: int = 0
    tokens_today: int = 0
    tokens_this_month: int = 0


def spent_file(totals: Totals, today: date) -> bytes:
    lifetime = (totals.bytes_in, totals.bytes_out, totals.model_requests)
    periods = (today.toordinal(), totals.tokens_today, today.replace(day=1).toordinal(), totals.tokens_this_month)
    return SPENT_HEADER + _CELLS.pack(*(min(cell, _MOST) for cell in (*lifetime, *periods)))


def spent_totals(content: bytes, today: date) -> Totals:
    bytes_in, bytes_out, model_requests, day, tokens, month, monthly = _CELLS.unpack(content[len(SPENT_HEADER) :])
    is_today, is_this_month = day >= today.toordinal(), month >= today.replace(day=1).toordinal()
    return Totals(bytes_in, bytes_out, model_requests, tokens * is_today, monthly * is_this_month)


def spent_fault(content: bytes) -> str:
    return _header_fault(content, SPENT_HEADER) or ("" if len(content) == SPENT_SIZE else "it has the wrong length")


def names_fault(content: bytes) -> str:
    """A last line with no end is none: a crash cut it short, before its address was given out."""
    lines = content[: content.rfind(b"\n") + 1]
    is_text = lines.isascii() and b"\0" not in lines
    return _header_fault(content, NAMES_HEADER) or ("" if is_text else "a line is no name")


def _header_fault(content: bytes, header: bytes) -> str:
    if content.startswith(header):
        return ""
    return "it has no header of this version" if content else "it is empty"


FAULTS: dict[str, Callable[[bytes], str]] = {SPENT: spent_fault, NAMES: names_fault}
