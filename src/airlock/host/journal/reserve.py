"""Disk space set aside, so that the host can still record why it cut a sandbox when the disk is full."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SIZE = 512 * 1024
_STEP = 16 * 1024


@dataclass(frozen=True)
class Reserve:
    path: Path

    def fill(self) -> None:
        """Raises while the disk has no room for all of it."""
        with os.fdopen(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
            if os.fstat(file.fileno()).st_size < SIZE:
                os.posix_fallocate(file.fileno(), 0, SIZE)

    def spend_on(self, write: Callable[[], None]) -> None:
        """Give space back in small steps, since whatever filled the disk will take the rest."""
        while True:
            try:
                return write()
            except OSError as error:
                left = self.path.stat().st_size if self.path.exists() else 0
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not left:
                    raise
                os.truncate(self.path, max(0, left - _STEP))
