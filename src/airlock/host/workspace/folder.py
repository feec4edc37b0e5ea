"""The owner's folder by descriptor: each name is opened in turn and no link is followed, whoever made it and when."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from airlock.host.handles import opened, walked
from airlock.host.workspace.changes import EXECUTABLE, LINK, Entry
from airlock.host.workspace.git import CHUNK


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def opened(self, path: str) -> Iterator[int]:
        """A link on the way fails with ENOTDIR, as a file does."""
        with walked(f"{self.path}/{path}") as found, opened(".", found, os.O_RDONLY | os.O_DIRECTORY) as handle:
            yield handle

    @contextmanager
    def beside(self, path: str) -> Iterator[tuple[int, str]]:
        """The folder that holds `path`, and its name there."""
        parent, _, name = path.rpartition("/")
        with self.opened(parent) as handle:
            yield handle, name

    def status(self, path: str) -> os.stat_result | None:
        """None also for what lies behind a link."""
        with suppress(FileNotFoundError, NotADirectoryError), self.beside(path) as (parent, name):
            return os.lstat(name, dir_fd=parent)
        return None

    def names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError), self.opened(path) as handle:
            return os.listdir(handle)  # noqa: PTH208 (a descriptor)
        return []

    def reading(self, path: str) -> IO[bytes]:
        with self.beside(path) as (parent, name):
            return os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb")

    def target(self, path: str) -> bytes:
        with self.beside(path) as (parent, name):
            return os.readlink(os.fsencode(name), dir_fd=parent)

    def entry(self, path: str, status: os.stat_result, algorithm: str) -> Entry | None:
        """What git would store for a file or link."""
        digest = hashlib.new(algorithm, b"blob %d\0" % status.st_size)
        if stat.S_ISLNK(status.st_mode):
            digest.update(self.target(path))
            return Entry(LINK, digest.hexdigest())
        if not stat.S_ISREG(status.st_mode):
            return None
        with self.reading(path) as file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
        return Entry(EXECUTABLE if status.st_mode & stat.S_IXUSR else "100644", digest.hexdigest())


def parents(path: str) -> list[str]:
    """From the top down, with neither the top nor the path itself."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def is_folder(status: os.stat_result | None) -> bool:
    return bool(status and stat.S_ISDIR(status.st_mode))
