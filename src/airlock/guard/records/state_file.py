"""One of Guard's two files, held open. Guard carries nothing unless both are whole."""

import errno
import os
from collections.abc import Callable
from pathlib import Path


class Damaged(OSError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(errno.EIO, f"{path} is damaged ({fault}); run site.yml to repair it")


def read_whole(path: Path, fault_in: Callable[[bytes], str]) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise Damaged(path, "it is missing") from None
    if fault := fault_in(content):
        raise Damaged(path, fault)
    return content


class StateFile:
    def __init__(self, path: Path, fault_in: Callable[[bytes], str]) -> None:
        content = read_whole(path, fault_in)
        self.content, self._path, self._header = content, path, content[: content.index(b"\n") + 1]
        self.fd = os.open(path, os.O_RDWR)

    def write(self, data: bytes, offset: int) -> int:
        """All of `data`, whose length is returned. Raises OSError."""
        if os.pwrite(self.fd, data, offset) != len(data):
            raise OSError(errno.ENOSPC, f"{self._path} cannot grow; free some space")
        return len(data)

    def verify(self, size: int) -> None:
        """Raises OSError unless its name still leads to this file, which has its header and at least `size` bytes."""
        held = os.fstat(self.fd)
        if held.st_size < size or os.pread(self.fd, len(self._header), 0) != self._header:
            raise Damaged(self._path, "it was cut short or overwritten")
        if not os.path.samestat(held, self._path.stat()):
            raise Damaged(self._path, "it was replaced")

    def verify_or_empty(self, size: int) -> None:
        """For a file of no fixed length, where what is left could pass for the whole with the next Guard."""
        try:
            self.verify(size)
        except Damaged:
            os.truncate(self._path, 0)
            raise
