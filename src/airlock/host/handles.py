"""Reaches the host's files by descriptor, one name at a time.

A guest that shares a folder with the host may swap any name in it for a link at any moment. So each call names one
entry of an open folder and follows no link, and what was checked is then used through its descriptor.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath


class LinkInPath(NotADirectoryError):
    def __str__(self) -> str:
        return f"{self.filename} is a link, which a guest may have made; if you trust it, give the path it leads to"


@contextmanager
def opened(name: PurePath | str, folder: int | None = None, flags: int = os.O_PATH, mode: int = 0) -> Iterator[int]:
    """A handle on exactly this entry, even if it is a link."""
    handle = os.open(name, flags | os.O_NOFOLLOW, mode, dir_fd=folder)
    try:
        yield handle
    finally:
        os.close(handle)


@contextmanager
def walked(path: PurePath | str, start: int | None = None, *, create: bool = False) -> Iterator[int]:
    """Opens one name after another and refuses every link, so the handle is on `path` and nothing else."""
    names, handle = PurePath(path).parts or (".",), start
    with ExitStack() as current:
        for depth, name in enumerate(names, 1):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=handle)
            with current.pop_all():  # closes the folder above, since a guest may choose the depth
                handle = current.enter_context(opened(name, handle))
            if stat.S_ISLNK(os.fstat(handle).st_mode):
                raise LinkInPath(errno.ENOTDIR, "Is a link", str(PurePath(*names[:depth])))
        assert handle is not None
        yield handle


def path_of(handle: int) -> Path:
    """Leads to the very file that was opened, whatever has its name by now."""
    return Path(f"/proc/self/fd/{handle}")


def is_folder(handle: int) -> bool:
    return stat.S_ISDIR(os.fstat(handle).st_mode)


def status_of(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
