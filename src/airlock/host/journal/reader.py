"""Reading records in order, with no lock, while writers append, rotate and prune."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import chain
from .chain import Record
from .store import Files


class Reader:
    def __init__(self, folder: Path, after: int = 0) -> None:
        self._files = Files(folder)
        self._segment = 0
        self._offset = 0
        self.cursor = after  # the sequence number of the last record that was read
        self.newest = 0  # the highest that was seen, whether or not it lay after the cursor
        self.missed = 0  # records after the cursor that were pruned, or are otherwise gone
        self.damaged = 0  # lines that were skipped because they fail their hash

    def skip_to_last(self, size: int) -> None:
        """Pass over all but about `size` bytes, unread. Some of the records before those count as `missed`."""
        with contextlib.suppress(FileNotFoundError):  # there is no journal yet, or the rest was just pruned
            for number in reversed(self._files.segments()):
                with self._files.segment(number).open("rb") as file:
                    self._segment, self.cursor = number, number - 1
                    if (size := size - file.seek(0, os.SEEK_END)) < 0:
                        self._offset = file.seek(-size) + len(file.readline())
                        return

    def read(self) -> Iterator[Record]:
        """The records that have come since the last call."""
        # Listed before reading: a segment that already has a successor will not grow.
        numbers = self._files.segments() if self._files.folder.exists() else []
        if numbers and self.cursor + 1 < numbers[0]:
            yield from self._records(self._files.read_kept(numbers[0]).splitlines(keepends=True))
        first = max((number for number in numbers if number <= self.cursor), default=0)
        for number in numbers:
            if number >= max(first, self._segment):
                yield from self._records(self._lines(number))

    def _lines(self, number: int) -> Iterator[bytes]:
        if number != self._segment:
            self._segment, self._offset = number, 0
        with contextlib.suppress(FileNotFoundError), self._files.segment(number).open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return  # it is being written
                self._offset += len(line)
                yield line

    def _records(self, lines: Iterable[bytes]) -> Iterator[Record]:
        for line in lines:
            record = chain.unseal(line)
            if record is None:
                self.damaged += 1
                continue
            self.newest = max(self.newest, record["seq"])
            if record["seq"] > self.cursor:
                self.missed += record["seq"] - self.cursor - 1
                self.cursor = record["seq"]
                yield record
