"""From Guard's FIFO, and from the watchdog itself, into the journal and the proposals. Nothing blocks the loop.

Metrics, thresholds and canaries see every event at once. The journal gets denials only within their ration, and their
counts beyond it.
"""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from airlock.host.journal import EventType, HostEvent, Journal, JournalError, Source
from airlock.host.state import proposals
from airlock.library.backend import Failure
from airlock.library.policy import hosts
from airlock.protocol import events
from airlock.protocol.events import Event, Kind, Verdict
from airlock.watchdog.config import ConfigCache
from airlock.watchdog.ration import Ration

_READ = 64 * 1024
_MAX_WAITING = 1000


class Recorder:
    def __init__(self, cache: ConfigCache, react: Callable[[Sequence[Event]], None]) -> None:
        self._journal, self._metrics, self._react = Journal.of(cache.paths), cache.metrics, react
        self._fifo = os.open(cache.paths.events, os.O_RDWR | os.O_NONBLOCK)
        self._partial, self._store = b"", cache.store
        self._proposed: deque[Event] = deque(maxlen=2 * proposals.MAX_PENDING)  # not filed yet
        self._has_proposals = asyncio.Event()
        self._waiting: deque[tuple[Source, Sequence[Event | HostEvent]]] = deque()
        self._write_error = self._sync_error = ""
        self._loop = asyncio.get_running_loop()
        self._cache, self._ration = cache, Ration(self._loop.time())
        self._loop.add_reader(self._fifo, self._read)

    def close(self) -> None:
        """Reads the events that are still in the FIFO first."""
        for _ in range(16):
            self._read()
        self._loop.remove_reader(self._fifo)
        os.close(self._fifo)
        self._queue("guard", self._ration.take_counts())
        self._loop.run_in_executor(None, self._finish)
        if self._proposed:
            self._loop.run_in_executor(None, proposals.receive, self._store, self._proposed)

    def record(self, event: HostEvent, source: Source = "watchdog") -> None:
        self._add(source, event)
        self._flush()

    def trouble(self) -> str:
        """Why the journal cannot be relied on now, if it cannot."""
        self._flush()
        try:
            if damage := self._journal.check_head():
                self._metrics.count([HostEvent(EventType.JOURNAL_TAMPERED)])
                return f"its journal was tampered with: {damage}"
        except JournalError as error:
            return str(error)
        return self._write_error or self._sync_error

    async def keep_synced(self) -> None:
        while True:
            await asyncio.sleep(1 - self._loop.time() % 1)  # on the second, so that all sandboxes share one wake-up
            if not self._waiting:  # or else the counts wait where they take no more room
                self._queue("guard", self._ration.due(self._loop.time()))
                self._flush()
            try:
                if self._journal.dirty:
                    await asyncio.to_thread(self._journal.sync)
                self._sync_error = ""
            except JournalError as error:
                self._sync_error = str(error)

    async def keep_filing_proposals(self) -> None:
        """One batch a second, so that a flood costs one thread and one write."""
        while await self._has_proposals.wait():
            await asyncio.sleep(1)
            self._has_proposals.clear()
            if batch := [self._proposed.popleft() for _ in range(len(self._proposed))]:
                with suppress(Failure, OSError):  # the journal has them, and `airlock proposals` names a damaged file
                    await asyncio.to_thread(proposals.receive, self._store, batch)

    def _read(self) -> None:
        try:
            *lines, rest = (self._partial + os.read(self._fifo, _READ)).split(b"\n")
        except BlockingIOError:
            return
        self._partial = rest[: events.MAX_LINE + 1]
        good, complaint = [], ""
        for line in lines:
            try:
                good.append(events.parse(line))
            except ValueError as error:
                complaint = str(error)
        self._metrics.count(good)
        self._queue("guard", [self._with_listing(event) for event in self._ration.admit(good, self._loop.time())])
        if complaint:
            self._add("watchdog", HostEvent(EventType.BAD_EVENT, complaint))
        self._proposed += (event for event in good if event.kind is Kind.PROPOSAL)
        if self._proposed:
            self._has_proposals.set()
        self._react(good)  # before the write, so that a canary's cut waits for no disk
        self._flush()

    def _with_listing(self, event: Event) -> Event:
        """Recorded now, since the journal outlasts the policy, and its totals must never drop a listed name."""
        if event.kind is Kind.DNS or event.verdict is Verdict.DENY:
            return event
        listed = self._cache.listed
        return event._replace(listed_as=next((each for each in hosts.covering(event.host) if each in listed), ""))

    def _add(self, source: Source, event: HostEvent) -> None:
        self._metrics.count([event])
        self._queue(source, [event])

    def _queue(self, source: Source, entries: Sequence[Event | HostEvent]) -> None:
        if entries and len(self._waiting) < _MAX_WAITING:
            self._waiting.append((source, entries))

    def _flush(self) -> None:
        """While something waits, Guard's events stay in the FIFO. When that is full, Guard refuses new traffic."""
        if not self._waiting:
            return
        try:
            while self._waiting and self._journal.try_append(self._waiting[0][0], *self._waiting[0][1]):
                self._waiting.popleft()
            self._write_error = ""
        except JournalError as error:
            self._write_error = str(error)
        if self._waiting:
            self._loop.remove_reader(self._fifo)
        else:
            self._loop.add_reader(self._fifo, self._read)

    def _finish(self) -> None:
        for source, entries in self._waiting:
            self._journal.append(source, *entries)
        self._journal.sync()
