"""What is left of Guard's records once they are pruned: each UTC day's sums, by destination and by model. No I/O.

Denials have no part in it, so no number of them can crowd out what was reached or spent. A destination's weight is what
was sent to it, and its group is the policy's entry that covers it. So a flood of names under a wildcard hides neither a
large upload nor a host that the policy lists.
"""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator

from airlock.tokens import Spent

from .chain import Record
from .tally import Row, Tally
from .wording import destination

MAX_DESTINATIONS = 10_000  # on one day
MAX_MODELS = 50
MAX_DAYS = 400  # of destinations. Tokens take little room, and are never dropped.
# When all days together name more than MAX_NAMES destinations, the oldest days keep MIN_DESTINATIONS each.
MAX_NAMES = 50_000
MIN_DESTINATIONS = 100
UNKNOWN_MODEL = "(unknown)"


def reached_row(record: Record) -> Row | None:
    """What one of Guard's records adds to the sums of a destination that was allowed."""
    kind, verdict, count = record["kind"], record["verdict"], record.get("count", 1)
    if kind not in ("connect", "request", "transfer"):
        return None
    sums: dict[str, int] = {field: record[field] for field in ("bytes_out", "bytes_in") if field in record}
    if verdict == "error":
        sums["failed"] = count
    elif verdict == "allow" and kind != "transfer":
        sums["count"] = count
    if not sums:
        return None
    # A failure weighs nothing, so it never takes the row of a destination that was reached.
    weight = sums.get("bytes_out", 0) + sums.get("count", 0)
    return Row(destination(record), record.get("listed_as", ""), record["time"], weight, sums)


def tokens_row(record: Record) -> Row | None:
    """What one of Guard's records adds to the sums of a model."""
    if not record.get("tokens"):
        return None
    sums = {field: record.get(field, 0) for field in Spent._fields}
    return Row(record.get("model") or UNKNOWN_MODEL, "", record["time"], record["tokens"], sums)


class Days:
    """A tally for each UTC day."""

    def __init__(self, limit: int) -> None:
        self.tallies: defaultdict[str, Tally] = defaultdict(lambda: Tally(limit))

    def add(self, row: Row | None) -> None:
        if row:
            self.tallies[day_of(row.last)].add(row)

    def rows(self) -> Iterator[Row]:
        for day in sorted(self.tallies):
            yield from self.tallies[day].rows()


def day_of(time: str) -> str:
    return time[:10]


class Totals:
    """Stored as JSON Lines, since parsing one long document would keep the watchdog's heartbeats waiting."""

    def __init__(self) -> None:
        self.reached, self.tokens = Days(MAX_DESTINATIONS), Days(MAX_MODELS)
        self.gap = ""  # records up to this time were lost, and never summed

    @classmethod
    def parse(cls, content: bytes) -> Totals:
        """Whatever can be read. The digest in the anchor tells whether that is all."""
        totals = cls()
        for line in content.splitlines():
            with contextlib.suppress(ValueError, RecursionError):
                totals._take(json.loads(line))
        return totals

    def _take(self, data: object) -> None:
        match data:
            case {"gap": str(gap)}:
                self.gap = gap
            case ["reached" | "tokens" as table, str(name), str(group), str(last), int(weight), dict(sums)]:
                if all(type(amount) is int for amount in sums.values()):
                    (self.reached if table == "reached" else self.tokens).add(Row(name, group, last, weight, sums))

    def add(self, record: Record) -> None:
        if record["source"] == "guard":
            self.reached.add(reached_row(record))
            self.tokens.add(tokens_row(record))

    def render(self) -> bytes:
        self._fit()
        lines: list[object] = [{"gap": self.gap}]
        for table, days in (("reached", self.reached), ("tokens", self.tokens)):
            lines += ([table, row.name, row.group, row.last, row.weight, row.sums] for row in days.rows())
        return b"".join(json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in lines)

    def _fit(self) -> None:
        tallies = self.reached.tallies
        for day in sorted(tallies)[:-MAX_DAYS]:
            del tallies[day]
        for tally in tallies.values():
            tally.trim(MAX_DESTINATIONS)
        for day in sorted(tallies):
            if sum(tally.names for tally in tallies.values()) > MAX_NAMES:
                tallies[day].trim(MIN_DESTINATIONS)
