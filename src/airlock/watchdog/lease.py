"""The kernel's side of one sandbox's lease. It decides nothing.

lease.json lets a restarted watchdog go on where the last one was, so that no flow is dropped. It holds the ruleset that
was loaded. Its modification time is the lease's end on the monotonic clock, or 0 after a cut, so a renewal writes no
data. The file never appears with another time.
"""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress

from airlock.host import files
from airlock.host.layout import SandboxPaths
from airlock.host.network.gate import Gate
from airlock.host.state.watchdog_files import Loaded
from airlock.library.compiler import KEEP_LEASE

_DAY = 24 * 3600  # far longer than any lease


class Lease:
    def __init__(self, paths: SandboxPaths, gate: Gate, on_expiry: Callable[[], None]) -> None:
        self._file, self._gate, self._on_expiry = paths.lease, gate, on_expiry
        self._timer: asyncio.TimerHandle | None = None
        self.loaded = files.load(self._file, Loaded) or Loaded("", 0)
        end, now = self._file.stat().st_mtime if self.loaded.ruleset else 0.0, time.monotonic()
        # An earlier release, killed as it saved the file, left the time of day there. That lease counts as run out.
        self._set_end(end if end < now + _DAY else now)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def runs(self) -> bool:
        return time.monotonic() < self.end

    def has_expired(self) -> bool:
        return 0 < self.end <= time.monotonic()

    def is_tampered(self) -> bool:
        return bool(self.loaded.ruleset) and self._gate.generation() != self.loaded.generation

    async def load(self, ruleset: str, with_lease: bool) -> None:
        generation = await asyncio.to_thread(self._gate.load, ruleset + (KEEP_LEASE if with_lease else ""))
        self.loaded, draft = Loaded(ruleset, generation), self._file.with_suffix(".new")
        files.save(draft, self.loaded)
        os.utime(draft, (self.end, self.end))
        draft.replace(self._file)

    def renew(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self._gate.renew()
        self._set_end(end)

    def revoke(self, seal: bool = False) -> None:
        self._set_end(0)
        if seal:
            self._gate.seal()
        else:
            self._gate.revoke()

    def _set_end(self, end: float) -> None:
        self.end = end
        self.close()
        if end:
            self._timer = asyncio.get_running_loop().call_at(end, self._on_expiry)
        with suppress(OSError):  # there is no file until a ruleset is loaded, and nothing may hold up a cut
            os.utime(self._file, (end, end))
