"""Reaches the host's files by descriptor, one name at a time.

A guest that shares a folder with the host may swap any name in it for a link at any moment. So each call names one
entry of an open folder and follows no link, and what was checked is then used through its descriptor.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from airlock.library.backend import Failure


@contextmanager
def opened(folder: int | None, name: str, flags: int = os.O_PATH, mode: int = 0) -> Iterator[int]:
    handle = os.open(name, flags | os.O_NOFOLLOW, mode, dir_fd=folder)
    try:
        yield handle
    finally:
        os.close(handle)


def path_of(handle: int) -> Path:
    """Leads to the very file that was opened, whatever has its name by now."""
    return Path(f"/proc/self/fd/{handle}")


def status_of(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def descend(stack: ExitStack, path: str) -> int:
    """The folder at a path from the command line."""
    folder = None
    for name in PurePosixPath(path).parts:
        folder = enter(stack, folder, name)
    return stack.enter_context(opened(folder, "."))


def enter(stack: ExitStack, folder: int | None, name: str) -> int:
    """One name of a path from the command line."""
    handle = stack.enter_context(opened(folder, name))
    if stat.S_ISLNK(os.fstat(handle).st_mode):
        raise Failure(f"{name} is a link, which a guest may have made; if you trust it, give the path that it leads to")
    return handle
