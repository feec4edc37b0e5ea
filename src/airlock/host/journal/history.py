"""All that a journal still knows, for adding up: the totals of what was pruned, then the records that are left.

The anchor's floor divides the two, so nothing is counted twice, whatever files a crash has left. Whatever is lost shows
as a gap, so that it is never taken for zero. There is no lock: a reading that pruning overtook is made again.
"""

import contextlib
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from typing import TypeVar

from airlock.host.layout import SandboxPaths

from . import chain
from .chain import Record
from .host_events import is_alarm
from .reader import Reader
from .store import Anchor, Store

T = TypeVar("T")


class History:
    """It is complete from the start of the UTC day `since`, and may hold more."""

    def __init__(self, store: Store, since: date) -> None:
        anchor, numbers = store.anchor(), store.segments() if store.folder.exists() else []
        self._folder, self._unanchored = store.folder, anchor is None and bool(numbers)
        self.anchor = anchor or Anchor(floor=min(numbers, default=1))
        self._since, self._first = since.isoformat(), _last_segment_before(store, numbers, since)
        self.pruned, self._whole = store.read_totals(self.anchor)
        self.gap = self.pruned.gap  # records up to this time may be missing; final once `records` has ended

    def records(self) -> Iterator[Record]:
        """The host's records, and those of Guard that `pruned` does not count."""
        expected, whole = max(self.anchor.floor, self._first), self._whole
        for record in Reader(self._folder, after=self._first - 1).read():
            if record["seq"] >= self.anchor.floor:
                if not whole or record["seq"] != expected or is_alarm(record):
                    self.gap = max(self.gap, record["time"])
                expected, whole = record["seq"] + 1, True
                yield record
            elif record["source"] != "guard":
                yield record
        if not whole or expected <= self.anchor.head.seq or self._unanchored:
            self.gap = max(self.gap, chain.now())

    def recent_gap(self) -> str:
        """The gap, unless it ended before `since`."""
        return self.gap if self.gap >= self._since else ""


def _last_segment_before(store: Store, numbers: list[int], day: date) -> int:
    """Where reading can start, so that a week's figures do not take the time of a year's journal."""
    found, start = 1, datetime.combine(day, time(), UTC).timestamp()
    with contextlib.suppress(FileNotFoundError):  # it was pruned meanwhile
        for number in numbers:
            if store.segment(number).stat().st_mtime >= start:
                break
            found = number
    return found


def sum_up(paths: SandboxPaths, since: date, summary: Callable[[History], T]) -> T:
    """What `summary` makes of a sandbox's history. It may be called more than once."""
    store = Store(paths.journal, paths.journal_anchor)
    while True:
        history = History(store, since)
        result = summary(history)
        if history.gap == history.pruned.gap or (store.anchor() or history.anchor).floor == history.anchor.floor:
            return result
