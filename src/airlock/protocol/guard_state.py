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
# Bytes in, bytes out and model requests. Then two cells for each period: the day on which it began, and its tokens.
_CELLS = struct.Struct("=7Q")
_PERIODS = {"day": 3, "month": 5}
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


class Spending:
    """The cells of the `spent` file, with the tokens kept by day and by month."""

    def __init__(self, cells: memoryview | None = None) -> None:
        """`cells` are the stored totals. Without them, nothing has been spent and nothing is kept."""
        self.cells = cells or memoryview(bytearray(_CELLS.size)).cast("Q")

    def tokens(self, per: str, today: date) -> int:
        cell = _PERIODS[per]
        return self.cells[cell + 1] if self.cells[cell] >= _first_day(per, today) else 0

    def add_tokens(self, tokens: int, day: date) -> None:
        """Charge the periods that hold `day`, or with a negative number give back what was reserved on it."""
        for per, cell in _PERIODS.items():
            start = _first_day(per, day)
            if start > self.cells[cell]:
                self.cells[cell + 1] = 0
                self.cells[cell] = start
            # What belongs to a period that is over is charged to this one, but never given back to it.
            if tokens > 0 or start == self.cells[cell]:
                self.cells[cell + 1] = min(max(self.cells[cell + 1] + tokens, 0), _MOST)


def _first_day(per: str, day: date) -> int:
    return (day if per == "day" else day.replace(day=1)).toordinal()


def spent_file(totals: Totals, today: date) -> bytes:
    lifetime = (totals.bytes_in, totals.bytes_out, totals.model_requests)
    periods = (_first_day("day", today), totals.tokens_today, _first_day("month", today), totals.tokens_this_month)
    return SPENT_HEADER + _CELLS.pack(*(min(cell, _MOST) for cell in (*lifetime, *periods)))


def spent_totals(content: bytes, today: date) -> Totals:
    spent = Spending(memoryview(content)[len(SPENT_HEADER) :].cast("Q"))
    bytes_in, bytes_out, model_requests, *_ = spent.cells
    return Totals(bytes_in, bytes_out, model_requests, spent.tokens("day", today), spent.tokens("month", today))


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
