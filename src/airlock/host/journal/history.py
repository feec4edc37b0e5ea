"""All that a journal still knows, for adding up: the totals of what was pruned, then the records that are left.

The anchor's floor divides the two, so nothing is counted twice, whatever files a crash has left. Whatever is lost shows
as a gap, so that it is never taken for zero. There is no lock: a reading that pruning overtook is made again.
"""

from collections.abc import Callable, Iterator
from datetime import date
from typing import TypeVar

from airlock.host.layout import SandboxPaths

from . import chain
from .chain import Record
from .host_events import is_alarm
from .reader import Reader
from .store import Anchor, Store

T = TypeVar("T")


class History:
    def __init__(self, store: Store) -> None:
        anchor, numbers = store.anchor(), store.segments() if store.folder.exists() else []
        self._folder, self._unanchored = store.folder, anchor is None and bool(numbers)
        self.anchor = anchor or Anchor(floor=min(numbers, default=1))
        self.pruned, self._whole = store.read_totals(self.anchor)
        self.gap = self.pruned.gap  # records up to this time may be missing; final once `records` has ended

    def records(self) -> Iterator[Record]:
        """The host's records, and those of Guard that `pruned` does not count."""
        expected, whole = self.anchor.floor, self._whole
        for record in Reader(self._folder).read():
            if record["seq"] >= self.anchor.floor:
                if not whole or record["seq"] != expected or is_alarm(record):
                    self.gap = max(self.gap, record["time"])
                expected, whole = record["seq"] + 1, True
                yield record
            elif record["source"] != "guard":
                yield record
        if not whole or expected <= self.anchor.head.seq or self._unanchored:
            self.gap = max(self.gap, chain.now())

    def gap_since(self, day: date) -> str:
        """The gap, if it reaches into that day or a later one."""
        return self.gap if self.gap >= day.isoformat() else ""


def sum_up(paths: SandboxPaths, summary: Callable[[History], T]) -> T:
    """What `summary` makes of a sandbox's history. It may be called more than once."""
    store = Store(paths.journal, paths.journal_anchor)
    while True:
        history = History(store)
        result = summary(history)
        if history.gap == history.pruned.gap or (store.anchor() or history.anchor).floor == history.anchor.floor:
            return result
