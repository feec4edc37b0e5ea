"""Where a sandbox's lifetime totals are stored.

They are cells of a mapped file, so the kernel has each change at once and a killed Guard forgets nothing.
`sync` makes them survive the host's own crash too.
"""

import mmap
import os
from pathlib import Path

from ..counters import CELLS

_HEADER = b"airlock-spent 1\n"
_SIZE = len(_HEADER) + CELLS * 8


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

    def sync(self) -> None:
        os.fdatasync(self._fd)
