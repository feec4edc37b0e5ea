"""The formats of Guard's two files. The host creates and rebuilds them, and Guard alone keeps them up to date.

Guard never creates one, so a file that is missing or empty is always damage, and never a new sandbox's.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from ipaddress import IPv4Address, IPv4Network

SPENT, NAMES = "spent", "names"
SPENT_HEADER, NAMES_HEADER = b"airlock-spent 1\n", b"airlock-names 1\n"
_CELLS = struct.Struct("=7Q")  # in the order of guard/counters.py
SPENT_SIZE = len(SPENT_HEADER) + _CELLS.size
_MOST = 2**62
SHARED = ""  # stands for the names that found no room. They share an address, and their clients must say which is meant
FORMER_RANGE = IPv4Network("198.19.0.0/16")  # the default of the releases that stored names without addresses
_OCTET = rb"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_NAMES_LINE = re.compile(rb"[!-~]+|(?:%s\.){3}%s [!-~]*" % (_OCTET, _OCTET))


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


def names_line(address: IPv4Address, name: str) -> bytes:
    """The file has one for each address that was ever given, and is only ever appended to."""
    return f"{address} {name}\n".encode("ascii")


def read_names(content: bytes) -> tuple[dict[IPv4Address, str], list[str]]:
    """The name at each address, and the names that the file gives no address for.

    Earlier releases wrote names alone, and numbered them in order after guard.internal and SHARED. Giving addresses in
    that order, from the range that they used, gives each name the one that it had.
    """
    lines = [line.decode("ascii").rpartition(" ") for line in _whole_lines(content)]
    given = {IPv4Address(address): name for address, _, name in lines if address}
    numbered = set(given.values())
    return given, [name for _, _, name in lines if name not in numbered]


def names_fault(content: bytes) -> str:
    are_names = all(map(_NAMES_LINE.fullmatch, _whole_lines(content)))
    return _header_fault(content, NAMES_HEADER) or ("" if are_names else "a line is no name")


def _whole_lines(content: bytes) -> list[bytes]:
    """A last line with no end is none: a crash cut it short, before its address was given out."""
    return content.split(b"\n")[1:-1]


def _header_fault(content: bytes, header: bytes) -> str:
    if content.startswith(header):
        return ""
    return "it has no header of this version" if content else "it is empty"


FAULTS: dict[str, Callable[[bytes], str]] = {SPENT: spent_fault, NAMES: names_fault}
