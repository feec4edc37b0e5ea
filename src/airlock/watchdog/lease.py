"""One sandbox's lease, and the checks of the kernel's side that come before each renewal."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from airlock.host import files
from airlock.host.journal import EventType, HostEvent
from airlock.host.layout import SandboxPaths
from airlock.host.network.gate import Gate
from airlock.library.compiler import KEEP_LEASE
from airlock.watchdog.config import Config


@dataclass(frozen=True)
class Loaded:
    ruleset: str = ""
    generation: int = 0


class Lease:
    """A file remembers the loaded ruleset, and in its time when the lease ends, so a restart drops nothing."""

    def __init__(self, paths: SandboxPaths, record: Callable[[HostEvent], None]) -> None:
        self._gate, self._record, self._file = Gate(paths), record, paths.run / "lease.json"
        self._loaded = files.load(self._file, Loaded) or Loaded()
        self._ends = self._file.stat().st_mtime if self._loaded.ruleset else 0.0  # monotonic; 0 once journalled as cut
        self._timer = asyncio.get_running_loop().call_at(self._ends, self._lapse)
        self.cause = "the watchdog was not running" if self._ends else "it waits for its first heartbeat"

    @property
    def runs(self) -> bool:
        return time.monotonic() < self._ends

    def close(self) -> None:
        self._timer.cancel()
        self._gate.close()

    def has_link(self) -> bool:
        try:
            self._gate.is_up()
        except OSError:
            return False
        return True

    async def secure(self, config: Config) -> None:
        """Have the compiled ruleset loaded, and no other. The link is down while it is in doubt."""
        tampered = self._gate.generation() != self._loaded.generation
        if tampered and self._loaded.ruleset:
            self.revoke("its ruleset was changed", seal=True)
        elif config.ruleset == self._loaded.ruleset:
            return
        generation = await asyncio.to_thread(self._gate.load, config.ruleset + (KEEP_LEASE if self.runs else ""))
        if tampered and self._loaded.ruleset:
            self._record(HostEvent(EventType.REPAIRED, "loaded the compiled ruleset again"))
        self._loaded = Loaded(config.ruleset, generation)
        files.save(self._file, self._loaded)
        self._set_end(self._ends)

    def renew(self, config: Config) -> None:
        if self._gate.generation() != self._loaded.generation:
            return  # changed while Guard was asked; the next heartbeat repairs it
        if not self._gate.is_up():
            self._gate.set_up(True)
            if self.runs:
                self._record(HostEvent(EventType.REPAIRED, "brought the link up again"))
        self._gate.renew()
        if not self.runs:
            self._lapse()
            self._record(
                HostEvent(EventType.LEASE_OPENED, policy_hash=config.revision.hash, revision=config.revision.digest)
            )
        self._set_end(time.monotonic() + config.revision.timeout_ms / 1000)
        self.cause = "the watchdog missed its heartbeats"
        if config.revision.link.ipv6:
            self._gate.advertise(config.revision.link)

    def revoke(self, cause: str, seal: bool = False) -> None:
        self._gate.revoke()
        if seal:
            self._gate.seal()
        self.cause = cause
        self._lapse()

    def _lapse(self) -> None:
        if self._ends:
            self._record(HostEvent(EventType.LEASE_CUT, self.cause))
            self._set_end(0)

    def _set_end(self, end: float) -> None:
        self._ends = end
        self._timer.cancel()
        if end:
            self._timer = asyncio.get_running_loop().call_at(end, self._lapse)
        if self._file.exists():
            os.utime(self._file, (end, end))
