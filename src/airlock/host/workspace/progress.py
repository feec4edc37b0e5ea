"""One line on a terminal that says how far a copy has come. Anywhere else it prints nothing."""

import math
import os
from typing import IO

from airlock.text import printable

_STDERR = 2
_CLEAR_LINE = "\r\033[K"


class Progress:
    def __init__(self, subject: str) -> None:
        self._subject, self._shown = printable(subject), ""
        self.sent = self.total = 0  # bytes
        self._on_terminal = os.isatty(_STDERR)

    def show(self, step: str) -> None:
        if self._on_terminal and step != self._shown:
            os.write(_STDERR, f"{_CLEAR_LINE}{self._subject}: {step}".encode())
        self._shown = step

    def close(self) -> None:
        if self._on_terminal:
            os.write(_STDERR, _CLEAR_LINE.encode())

    def advance(self, sent: int) -> None:
        self.sent += sent
        self.show(f"sending, {100 * self.sent // self.total}% of {math.ceil(self.total / (1 << 20)):,} MiB")


class Counted:
    """A file whose reading advances the progress."""

    def __init__(self, file: IO[bytes], progress: Progress) -> None:
        self._file, self._progress = file, progress

    def read(self, size: int = -1, /) -> bytes:
        data = self._file.read(size)
        self._progress.advance(len(data))
        return data
