"""One line on a terminal that says how far a copy has come. Anywhere else it prints nothing."""

from __future__ import annotations

import os
from typing import IO

from airlock.text import printable

_STDERR = 2
_CLEAR_LINE = "\r\033[K"


class Progress:
    def __init__(self, subject: str) -> None:
        self._subject, self._shown, self._sent = printable(subject), "", 0
        self._on_terminal = os.isatty(_STDERR)

    def show(self, step: str) -> None:
        if self._on_terminal and step != self._shown:
            os.write(_STDERR, f"{_CLEAR_LINE}{self._subject}: {step}".encode())
        self._shown = step

    def close(self) -> None:
        if self._on_terminal:
            os.write(_STDERR, _CLEAR_LINE.encode())

    def reading(self, file: IO[bytes], total: int) -> _Counted:
        return _Counted(file, self, total)

    def advance(self, sent: int, total: int) -> None:
        self._sent += sent
        self.show(f"sending, {100 * self._sent // total}% of {total / (1 << 20):,.1f} MiB")


class _Counted:
    def __init__(self, file: IO[bytes], progress: Progress, total: int) -> None:
        self._file, self._progress, self._total = file, progress, total

    def read(self, size: int = -1, /) -> bytes:
        data = self._file.read(size)
        self._progress.advance(len(data), self._total)
        return data
