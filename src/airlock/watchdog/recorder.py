"""From Guard's FIFO, and from the watchdog itself, into the journal. Nothing here waits on the event loop."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence

from airlock.host.journal import EventType, HostEvent, Journal, JournalError, Source
from airlock.protocol import events
from airlock.protocol.events import Event
from airlock.watchdog.config import ConfigCache

_READ = 64 * 1024
_MAX_WAITING = 1000


class Recorder:
    def __init__(self, cache: ConfigCache, react: Callable[[Sequence[Event]], None]) -> None:
        self._journal, self._metrics, self._react = Journal.of(cache.paths), cache.metrics, react
        self._fifo = os.open(cache.paths.events, os.O_RDWR | os.O_NONBLOCK)
        self._partial = b""
        self._waiting: deque[tuple[Source, Sequence[Event | HostEvent]]] = deque()
        self._write_error = self._sync_error = ""
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._fifo, self._read)

    def close(self) -> None:
        """Reads the events that are still in the FIFO first."""
        for _ in range(16):
            self._read()
        self._loop.remove_reader(self._fifo)
        os.close(self._fifo)
        self._loop.run_in_executor(None, self._finish)

    def record(self, event: HostEvent, source: Source = "watchdog") -> None:
        self._add(source, [event])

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
            await asyncio.sleep(1)
            try:
                if self._journal.dirty:
                    await asyncio.to_thread(self._journal.sync)
                self._sync_error = ""
            except JournalError as error:
                self._sync_error = str(error)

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
        self._add("guard", good)
        if complaint:
            self.record(HostEvent(EventType.BAD_EVENT, complaint))
        self._react(good)

    def _add(self, source: Source, entries: Sequence[Event | HostEvent]) -> None:
        self._metrics.count(entries)
        if entries and len(self._waiting) < _MAX_WAITING:
            self._waiting.append((source, entries))
        self._flush()

    def _flush(self) -> None:
        """While something waits, Guard's events stay in the FIFO. When that is full, Guard refuses new traffic."""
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
