"""What a sandbox has spent in its life.

The counters are cells of a mapped file, so the kernel has each change at once and a killed Guard forgets nothing.
`sync` makes them survive the host's own crash too.
"""

from __future__ import annotations

import mmap
import os
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

_HEADER = b"airlock-spent 1\n"
# The cells' order is a stored format. Each period has two: the day on which it began, and its tokens.
BYTES_IN, BYTES_OUT, MODEL_REQUESTS = 0, 1, 2
_PERIODS = {"day": 3, "month": 5}
_SIZE = len(_HEADER) + 7 * 8
_MOST = 2**62


class Ledger:
    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        stored = os.pread(self._fd, _SIZE + 1, 0) or _HEADER.ljust(_SIZE, b"\0")
        if len(stored) != _SIZE or not stored.startswith(_HEADER):
            raise ValueError(f"{path} is damaged, or from a later version; Guard will not start and forget spending")
        os.pwrite(self._fd, stored, 0)  # a full disk is an error here, where through the map it would be a signal
        self.sync()
        os.fsync(folder := os.open(path.parent, os.O_RDONLY))
        os.close(folder)
        self.cells = memoryview(mmap.mmap(self._fd, _SIZE))[len(_HEADER) :].cast("Q")

    def tokens(self, per: str, today: date) -> int:
        cell = _PERIODS[per]
        return self.cells[cell + 1] if self.cells[cell] >= _start(per, today) else 0

    def add_tokens(self, tokens: int, day: date) -> None:
        """Charge the periods that hold `day`, or with a negative number give back what was reserved on it."""
        for per, cell in _PERIODS.items():
            start = _start(per, day)
            if start > self.cells[cell]:
                self.cells[cell + 1] = 0
                self.cells[cell] = start
            # What belongs to a period that is over is charged to this one, but never given back to it.
            if tokens > 0 or start == self.cells[cell]:
                self.cells[cell + 1] = min(max(self.cells[cell + 1] + tokens, 0), _MOST)

    def sync(self) -> None:
        os.fdatasync(self._fd)


def today() -> date:
    return datetime.now(UTC).date()


def seconds_left(per: str, now: datetime) -> int:
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    end = (
        midnight + timedelta(days=1) if per == "day" else (midnight.replace(day=1) + timedelta(days=31)).replace(day=1)
    )
    return int((end - now).total_seconds()) + 1


def _start(per: str, day: date) -> int:
    return (day if per == "day" else day.replace(day=1)).toordinal()
