"""Writes events to the FIFO, folding repeats, and knows when nobody is reading them."""

import asyncio
import operator
import os
from collections import Counter, deque
from typing import Any

from airlock.library.policy import Reason
from airlock.protocol.events import Event, Kind, Verdict
from airlock.tokens import Spent

FOLD_SECONDS = 1.0
STALL_SECONDS = 2.0
MAX_BACKLOG = 2 * 1024 * 1024
MAX_FOLDED = 512  # distinct allowed events whose repeats are counted in each FOLD_SECONDS; any other's are written
MAX_DENIALS = 200  # distinct ones in each FOLD_SECONDS; the rest are counted by reason
MAX_DENIAL_BACKLOG = MAX_BACKLOG // 8  # past this they all are, so that denials never stall allowed traffic
RECENT_DENIALS = 20
_SUMMED = ("count", "bytes_in", "bytes_out", *Spent._fields)


class Reporter:
    """An event is written at once, before its traffic leaves. Its repeats follow as one event with their count."""

    def __init__(self, fifo: int) -> None:
        os.set_blocking(fifo, False)
        self.denials: deque[Event] = deque(maxlen=RECENT_DENIALS)
        self._fifo = fifo
        self._loop = asyncio.get_running_loop()
        self._repeats: Counter[Event] = Counter()
        self._transfers: dict[tuple[str, int, int, str], tuple[int, ...]] = {}
        self._denials_told = 0
        self._backlog: deque[bytes] = deque()
        self._backlog_size = 0
        self._alarm = b""
        self._last_written = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def alarm_waiting(self) -> bool:
        return bool(self._backlog) and self._backlog[0] is self._alarm

    @property
    def stalled(self) -> bool:
        """Whether new traffic would go unrecorded."""
        if not self._backlog:
            return False
        return self._backlog_size > MAX_BACKLOG or self._loop.time() - self._last_written > STALL_SECONDS

    def record(self, event: Event) -> None:
        if (repeats := self._repeats.get(event)) is not None:
            self._repeats[event] = repeats + 1
            return
        self._flush_later()
        if event.verdict is not Verdict.ALLOW:
            self.denials.append(event)
            self._denials_told += 1
            if self._denials_told > MAX_DENIALS or self._backlog_size > MAX_DENIAL_BACKLOG or self.stalled:
                self._repeats[Event(event.kind, event.verdict, event.reason)] += 1
                return
        if event.verdict is not Verdict.ALLOW or len(self._repeats) < MAX_FOLDED:
            self._repeats[event] = 0
        self._write(event.line())

    def transfer(self, key: tuple[str, int, int, str], bytes_in: int, bytes_out: int, spent: Spent) -> None:
        """`key` is the host, port, status and model."""
        sums = (1, bytes_in, bytes_out, *spent)
        if earlier := self._transfers.get(key):
            sums = tuple(map(operator.add, earlier, sums))
        else:
            self._flush_later()
        self._transfers[key] = sums

    def alarm(self, event: Event) -> None:
        """Ahead of every event that waits."""
        self._alarm = event.line()
        self._write(self._alarm, first=True)

    def flush(self) -> None:
        repeats, self._repeats = self._repeats, Counter()
        transfers, self._transfers = self._transfers, {}
        self._denials_told = 0
        for event, count in repeats.items():
            if count:
                self._write(event._replace(count=count).line())
        for (host, port, status, model), sums in transfers.items():
            event = Event(Kind.TRANSFER, Verdict.ALLOW, Reason.ALLOWED, host, port, status=status, model=model)
            totals: dict[str, Any] = {name: min(total, 2**62) for name, total in zip(_SUMMED, sums, strict=True)}
            self._write(event._replace(**totals).line())

    def _flush_later(self) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(FOLD_SECONDS, self._flush_now)

    def _flush_now(self) -> None:
        self._timer = None
        if self.stalled:
            self._flush_later()  # counts take no more room while they wait, as lines would
        else:
            self.flush()

    def _write(self, line: bytes, first: bool = False) -> None:
        waiting = bool(self._backlog)
        self._backlog.insert(0 if first else len(self._backlog), line)
        self._backlog_size += len(line)
        if not waiting:
            self._last_written = self._loop.time()
            self._drain()

    def _drain(self) -> None:
        try:
            while self._backlog:
                self._backlog_size -= os.write(self._fifo, self._backlog[0])
                self._backlog.popleft()
                self._last_written = self._loop.time()
        except OSError:
            self._loop.call_later(0.005, self._drain)
