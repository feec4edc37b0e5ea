"""What a stretch of a journal adds up to, in a bounded size whatever the guest did. No I/O."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from .chain import Record
from .host_events import EventType
from .wording import describe, destination

SLICES = 48
MAX_ROWS = 25
_MAX_COUNTED = 10_000


@dataclass
class Destination:
    name: str
    reason: str  # of the denials; empty for what was allowed
    count: int = 0
    bytes_out: int = 0
    bytes_in: int = 0


@dataclass(frozen=True)
class HostLine:
    time: str
    source: str
    text: str


@dataclass(frozen=True)
class Activity:
    reached: tuple[Destination, ...]  # the largest uploads first
    refused: tuple[Destination, ...]  # the most frequent first
    denials: tuple[int, ...]  # in each of SLICES equal parts of the time
    allowed: int
    notes: tuple[HostLine, ...]  # the host's latest


def activity(records: Iterable[Record], start: datetime, end: datetime) -> Activity:
    rows: dict[tuple[str, str], Destination] = {}
    denials = [0] * SLICES
    notes: deque[HostLine] = deque(maxlen=MAX_ROWS)
    for record in records:
        part = (datetime.fromisoformat(record["time"]) - start) / (end - start)
        if part < 0:
            continue
        if record["source"] != "guard":
            if record["reason"] != EventType.JOURNAL_PRUNED:
                notes.append(HostLine(record["time"], record["source"], describe(record)))
            continue
        count = record.get("count", 1)
        if record["verdict"] == "deny":
            denials[min(int(part * SLICES), SLICES - 1)] += count
            _row(rows, record, record.get("reason", "denied")).count += count
        if record["kind"] == "transfer":  # even one that was cut short has moved its bytes
            row = _row(rows, record, "")
            row.bytes_out += record.get("bytes_out", 0)
            row.bytes_in += record.get("bytes_in", 0)
        elif record["verdict"] == "allow" and record["kind"] in ("connect", "request"):
            _row(rows, record, "").count += count
    reached = sorted((row for row in rows.values() if not row.reason), key=lambda row: (-row.bytes_out, -row.count))
    refused = sorted((row for row in rows.values() if row.reason), key=lambda row: -row.count)
    return Activity(_top(reached), _top(refused), tuple(denials), sum(row.count for row in reached), tuple(notes))


def _row(rows: dict[tuple[str, str], Destination], record: Record, reason: str) -> Destination:
    key = (destination(record) or "(unnamed)", reason)
    if key not in rows and len(rows) >= _MAX_COUNTED:
        key = ("(others)", reason)
    return rows.setdefault(key, Destination(*key))


def _top(rows: list[Destination]) -> tuple[Destination, ...]:
    """The rest become one row, so that the totals still add up."""
    if len(rows) <= MAX_ROWS:
        return tuple(rows)
    rest = rows[MAX_ROWS - 1 :]
    sums = (sum(getattr(row, name) for row in rest) for name in ("count", "bytes_out", "bytes_in"))
    return (*rows[: MAX_ROWS - 1], Destination(f"({len(rest):,} more)", "", *sums))
