"""How much of a journal a guest's denials may take, so that a flood of them does not prune what came before. No I/O.

Denials draw on a balance of bytes that refills at a fixed rate. Those that it cannot pay for are counted by kind and
reason, and the counts are recorded in their place, so the number of denials stays exact. The counts are paid for too.
The last of the balance is kept for a reason that has not been seen lately, so that a flood does not hide a rare one.
"""

from collections import Counter
from collections.abc import Iterable

from airlock.protocol.events import COUNTED, Event, Kind, Verdict

BURST = 2 * 1024 * 1024
BYTES_PER_SECOND = 256
COUNT_SECONDS = 5

_KEPT_FOR_RARE = 64 * 1024
_RARE_SECONDS = 60
_FRAME = 240  # what the journal adds to an event: its number, time, source and two hashes
# A canary is never held back, and a transfer was allowed before it was cut short.
_RATIONED = (Kind.DNS, Kind.CONNECT, Kind.REQUEST, Kind.PROPOSAL)


class Ration:
    """Times are monotonic."""

    def __init__(self, now: float) -> None:
        self._balance: float = BURST
        self._refilled = self._reported = now
        self._seen: dict[tuple[Kind, str], float] = {}
        self._counts: Counter[tuple[Kind, str]] = Counter()

    def admit(self, events: Iterable[Event], now: float) -> list[Event]:
        """Those to record as they are. The others are counted."""
        self._refill(now)
        return [event for event in events if self._admit(event, now)]

    def due(self, now: float) -> list[Event]:
        """The counts to record now. They may overdraw the balance, and the next ones then wait until it is repaid."""
        self._refill(now)
        if self._balance < 0 or now < self._reported + COUNT_SECONDS:
            return []
        self._reported = now
        return self.take_counts()

    def take_counts(self) -> list[Event]:
        counts, self._counts = self._counts, Counter()
        events = [Event(kind, Verdict.DENY, why, detail=COUNTED, count=count) for (kind, why), count in counts.items()]
        self._balance -= sum(map(_cost, events))
        return events

    def _admit(self, event: Event, now: float) -> bool:
        if event.verdict is not Verdict.DENY or event.kind not in _RATIONED:
            return True
        key, cost = (event.kind, event.reason), _cost(event)
        is_rare = key not in self._seen or now >= self._seen[key] + _RARE_SECONDS
        self._seen[key] = now
        if self._balance - cost < (0 if is_rare else _KEPT_FOR_RARE):
            self._counts[key] += event.count
            return False
        self._balance -= cost
        return True

    def _refill(self, now: float) -> None:
        self._balance = min(BURST, self._balance + (now - self._refilled) * BYTES_PER_SECOND)
        self._refilled = now


def _cost(event: Event) -> int:
    return len(event.line()) + _FRAME
