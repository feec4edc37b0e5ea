"""Where a sandbox's lifetime totals are stored.

They are cells of a mapped file, so the kernel has each change at once and a killed Guard forgets nothing.
`sync` makes them survive the host's own crash too. Cells that are cut off the file read as zero, so `sync`, which
comes before each request that a budget bounds, and each answer to the watchdog first verify that it is whole.
"""

import mmap
import os
from pathlib import Path

from airlock.protocol.guard_state import SPENT_HEADER, SPENT_SIZE, spent_fault

from .state_file import StateFile


class Ledger:
    def __init__(self, path: Path) -> None:
        self._file = file = StateFile(path, spent_fault)
        os.pwrite(file.fd, file.content, 0)  # a full disk is an error here, where through the map it would be a signal
        self.cells = memoryview(mmap.mmap(file.fd, SPENT_SIZE))[len(SPENT_HEADER) :].cast("Q")

    def verify(self) -> None:
        self._file.verify(SPENT_SIZE)

    def sync(self) -> None:
        self.verify()
        os.fdatasync(self._file.fd)
