"""Appending to a journal, from the watchdog's event loop and from commands at once.

Two locks: `append` is held briefly by whoever writes a segment. `sync` is held by whoever waits for the disk,
writes the anchor or prunes, and is always taken first.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from airlock.host.files import flush
from airlock.host.layout import SandboxPaths
from airlock.protocol.events import Event

from . import chain, retention, tail
from .chain import Head
from .host_events import EventType, HostEvent, Source
from .reserve import Reserve
from .retention import Retention
from .store import FILE_MODE, Anchor, JournalError, Store, replace


class Journal:
    """Every method raises JournalError when the journal cannot be written. They may be called from any thread."""

    def __init__(self, folder: Path, anchor: Path, limits: Retention = Retention()) -> None:  # noqa: B008 - frozen
        self._store = Store(folder, anchor)
        self._limits = limits
        self._reserve = Reserve(folder / ".reserve")
        self._head: Head | None = None
        self._inode = (0, 0)  # a segment's number, and the file that bore it when last seen
        self._anchored: Head | None = None
        self._damage = ""

    @classmethod
    def of(cls, paths: SandboxPaths) -> Journal:
        return cls(paths.journal, paths.journal_anchor)

    def append(self, source: Source, *entries: Event | HostEvent) -> None:
        """Record durably. This waits for other writers and for the disk."""
        with self._failing(), self._store.lock("append"):
            self._write(self._locate(), source, entries)
        self.sync()

    def try_append(self, source: Source, *entries: Event | HostEvent) -> bool:
        """Record without waiting, or return False if another writer is busy. Follow it with `sync`."""
        with self._failing(), contextlib.suppress(BlockingIOError), self._store.lock("append", wait=False):
            self._write(self._locate(), source, entries)
            return True
        return False

    def check_head(self) -> str:
        """Without waiting, check that the journal ends as it should and has room.

        Returns the tampering found since the last call, if any. It is already recorded, and the journal goes on.
        """
        with self._failing(), contextlib.suppress(BlockingIOError), self._store.lock("append", wait=False):
            self._locate()
            self._reserve.fill()
            damage, self._damage = self._damage, ""
            return damage
        return ""

    @property
    def dirty(self) -> bool:
        """Whether `sync` has work to do."""
        return self._head != self._anchored

    def sync(self) -> None:
        """Make what was appended durable, move the anchor up to it, rotate and prune. This waits."""
        with self._failing(), self._store.lock("sync"):
            self._advance()
            while pruning := retention.plan(self._store, self._store.anchor() or Anchor(), self._limits):
                replace(self._store.kept(pruning.anchor.floor), pruning.kept)
                replace(self._store.totals(pruning.anchor.floor), pruning.totals)
                with self._store.lock("append"):
                    self._write(self._locate(), "journal", pruning.events)
                self._advance(pruning.anchor)
                retention.sweep(self._store, pruning.anchor.floor)

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            self._store.folder.mkdir(mode=0o750, parents=True, exist_ok=True)
            yield
        except JournalError:
            raise
        except OSError as error:
            raise JournalError(f"cannot write the journal in {self._store.folder}: {error.strerror}") from error

    def _advance(self, pruned: Anchor | None = None) -> None:
        with self._store.lock("append"):
            head = self._locate()
        flush(self._store.segment(head.segment))
        if head.end >= self._limits.segment_bytes:
            head = self._rotate()
        flush(self._store.folder)
        anchor = dataclasses.replace(pruned or self._store.anchor() or Anchor(), head=head)
        self._reserve.spend_on(lambda: self._store.save(anchor))
        self._anchored = head

    def _rotate(self) -> Head:
        with self._store.lock("append"):
            head = self._locate()
            # Flushed again under the lock: a segment is whole on disk before the next one exists.
            flush(self._store.segment(head.segment))
            if head.end:
                head = head.in_next_segment()
                self._write(head, "journal", ())
            return head

    def _locate(self) -> Head:
        """The end of the chain, after recording whatever was wrong with it. Needs the append lock."""
        anchor = self._store.anchor()
        if anchor is None:
            return self._begin()
        known = self._head if self._head and self._head.segment >= anchor.floor else anchor.head
        found = tail.find(self._store, known)
        if not found.damage and anchor.head.seq > known.seq:  # another writer has vouched for more
            found = tail.find(self._store, anchor.head)
        if damage := found.damage or self._replaced(found.head):
            return self._go_on(found.head, damage)
        self._head = found.head
        if found.torn:
            os.truncate(self._store.segment(found.head.segment), found.head.end)
            event = HostEvent(EventType.JOURNAL_REPAIRED, "removed an unfinished record that a crash had left")
            return self._write(found.head, "journal", [event])
        return found.head if found.head.seq else self._write(found.head, "journal", ())

    def _begin(self) -> Head:
        """Without an anchor. It is saved before the first segment exists, so its absence later is no accident."""
        numbers = self._store.segments()
        if not numbers and not self._head:
            self._reserve.fill()
            self._store.save(Anchor())
            return self._write(Head(), "journal", ())
        head = self._go_on(self._head or Head(), "the anchor was removed or mangled")
        flush(self._store.segment(head.segment))
        self._store.save(Anchor(head=head, floor=min(numbers, default=1)))
        return head

    def _replaced(self, head: Head) -> str:
        path = self._store.segment(head.segment)
        if self._inode[0] == head.segment and path.exists() and path.stat().st_ino != self._inode[1]:
            return f"{path.name} was replaced by another file"
        return ""

    def _go_on(self, head: Head, damage: str) -> Head:
        self._damage = damage
        alarm = HostEvent(EventType.JOURNAL_TAMPERED, damage)
        return self._write(tail.fresh_segment(self._store, head), "journal", [alarm])

    def _write(self, head: Head, source: Source, entries: Sequence[Event | HostEvent]) -> Head:
        path, end, time, lines = self._store.segment(head.segment), head.end, chain.now(), []
        for entry in entries:
            lines.append(chain.seal(head, time, source, entry.data()))
            head = head.after(lines[-1])
        if source == "guard":
            self._reserve.fill()  # a guest's traffic never gets the room that was freed for the host
            _extend(path, end, b"".join(lines))
        else:
            self._reserve.spend_on(lambda: _extend(path, end, b"".join(lines)))
        self._head, self._inode = head, (head.segment, path.stat().st_ino)
        return head


def _extend(path: Path, end: int, content: bytes) -> None:
    """Write all of it or none."""
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND, FILE_MODE)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    except OSError:
        os.ftruncate(descriptor, end)
        raise
    finally:
        os.close(descriptor)
