"""What a stretch of a journal adds up to, in a bounded size whatever the guest did. No I/O.

What was reached and what was refused are counted apart, so that denials take no room from a destination.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from . import chain
from .chain import Record
from .host_events import EventType
from .spending import ModelDay, Spending
from .tally import Row, Tally
from .totals import MAX_DESTINATIONS, Totals, reached_row
from .wording import describe, destination

SLICES = 48
MAX_ROWS = 25


@dataclass(frozen=True)
class Destination:
    name: str
    reason: str  # of the denials; empty for what was allowed
    count: int = 0
    bytes_out: int = 0
    bytes_in: int = 0
    failed: int = 0  # how often it was allowed, and the far side failed


@dataclass(frozen=True)
class HostLine:
    time: str
    source: str
    text: str


@dataclass(frozen=True)
class Activity:
    reached: tuple[Destination, ...]  # all of them, the largest uploads first
    refused: tuple[Destination, ...]  # the most frequent first
    denials: tuple[int, ...]  # in each of SLICES equal parts of the time
    allowed: int
    notes: tuple[HostLine, ...]  # the host's latest
    tokens: tuple[ModelDay, ...]  # of the whole days that the time touches


def activity(records: Iterable[Record], start: datetime, end: datetime, pruned: Totals | None = None) -> Activity:
    """A day's pruned sum for a destination counts whole if any of it lies after `start`. Times are UTC."""
    pruned, since = pruned or Totals(), chain.timestamp(start)
    reached, refused, spending = Tally(MAX_DESTINATIONS), Tally(MAX_DESTINATIONS), Spending(pruned, start.date())
    denials = [0] * SLICES
    notes: deque[HostLine] = deque(maxlen=MAX_ROWS)
    for earlier in pruned.reached.rows():
        if earlier.last >= since:
            reached.add(earlier)
    for record in records:
        spending.add(record)
        part = (datetime.fromisoformat(record["time"]) - start) / (end - start)
        if part < 0:
            continue
        if record["source"] != "guard":
            if record["reason"] != EventType.JOURNAL_PRUNED:
                notes.append(HostLine(record["time"], record["source"], describe(record)))
            continue
        if record["verdict"] == "deny":
            count = record.get("count", 1)
            denials[min(int(part * SLICES), SLICES - 1)] += count
            refused.add(Row(destination(record), record.get("reason", "denied"), "", count, {"count": count}))
        if row := reached_row(record):
            reached.add(row)
    places = _reached(reached)
    allowed = sum(place.count for place in places)
    return Activity(places, _refused(refused), tuple(denials), allowed, tuple(notes), spending.days())


def _reached(tally: Tally) -> tuple[Destination, ...]:
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in tally.rows():  # a name has several rows if the policy's entry for it changed
        sums[row.name or f"{row.group} (others)".lstrip()].update(row.sums)
    places = (
        Destination(name, "", each["count"], each["bytes_out"], each["bytes_in"], each["failed"])
        for name, each in sums.items()
    )
    return tuple(sorted(places, key=lambda place: (-place.bytes_out, -place.count, place.name)))


def _refused(tally: Tally) -> tuple[Destination, ...]:
    """The rarest become one row, so that the total still adds up."""
    places = [Destination(row.name or "(unnamed)", row.group, row.sums["count"]) for row in tally.rows()]
    places.sort(key=lambda place: -place.count)
    if len(places) > MAX_ROWS:
        rest = places[MAX_ROWS - 1 :]
        places[MAX_ROWS - 1 :] = [Destination(f"({len(rest):,} more)", "", sum(place.count for place in rest))]
    return tuple(places)
