"""Format 1 of a record, with no I/O.

A line ends with the SHA-256 of all its bytes before `,"hash":`, and those include the previous line's hash.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

FORMAT = 1
GENESIS = "0" * 64

Record = dict[str, Any]

_SEAL = b',"hash":"%s"}\n'
_SEAL_LENGTH = len(_SEAL % GENESIS.encode())
_FRAME = {"v": int, "seq": int, "time": str, "source": str, "prev": str, "hash": str}
_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Head:
    """The last record of a chain, and where the next one goes."""

    seq: int = 0
    hash: str = GENESIS
    segment: int = 1  # a segment is named by the sequence number that it starts at
    start: int = 0  # the last record's bytes in that segment; both are 0 while it is empty
    end: int = 0

    def after(self, line: bytes) -> Head:
        return Head(self.seq + 1, _claimed(line), self.segment, self.end, self.end + len(line))

    def in_next_segment(self) -> Head:
        return Head(self.seq, self.hash, self.seq + 1)

    def precedes(self, record: Record) -> bool:
        return (record["seq"], record["prev"]) == (self.seq + 1, self.hash)


def now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(time: datetime) -> str:
    """A time as records spell it. Such texts sort as their times do."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seal(head: Head, time: str, source: str, data: Mapping[str, Any]) -> bytes:
    """The line that follows `head`."""
    record = {"v": FORMAT, "seq": head.seq + 1, "time": time, "source": source, **data, "prev": head.hash}
    body = _encode(record).encode().removesuffix(b"}")
    return body + _SEAL % hashlib.sha256(body).hexdigest().encode()


def unseal(line: bytes) -> Record | None:
    """The record on a line, unless the line differs from what was sealed."""
    body = line[:-_SEAL_LENGTH]
    if line[-_SEAL_LENGTH:] != _SEAL % hashlib.sha256(body).hexdigest().encode():
        return None
    try:
        record: Record = json.loads(line)
    except ValueError:
        return None
    return record if all(type(record.get(name)) is kind for name, kind in _FRAME.items()) else None


def is_torn(line: bytes) -> bool:
    """What a crash leaves: a line with no end, or blocks of zeros that the data never reached."""
    return not line.endswith(b"\n") or b"\0" in line


def _claimed(line: bytes) -> str:
    return line[-67:-3].decode()
