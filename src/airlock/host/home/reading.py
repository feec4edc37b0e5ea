"""Finding and reading the home files. It runs in a process that has only the owner's rights.

Links are followed, since dotfile managers make them. So every name is resolved first, checked both as it is written
and as what it leads to, and then opened by that path with no link allowed, in case a guest has swapped one in.
A link that may have come with a guest's work is followed only within the folder that the guest had a copy of.
"""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from airlock.host.handles import path_of, walked
from airlock.host.mounts.planning import denied_paths, host_state
from airlock.host.mounts.sources import Refused, canonical, steps_to
from airlock.host.owner import Owner
from airlock.host.state import copied
from airlock.library.profile import CREDENTIALS, LOGIN_FILES, Sandbox, format_size, is_login_name

MAX_BYTES = 32 << 20  # of all entries together
MAX_NAMES = 5000
MAX_DEPTH = 32
_NOT_WANTED = (".git", "__pycache__")


@dataclass(frozen=True)
class HomeFile:
    path: PurePosixPath  # relative to the home
    content: bytes
    executable: bool


class _TooMuch(Exception):
    """Ends the reading of a whole entry."""


class HomeReader:
    def __init__(
        self, sandbox: Sandbox, owner: Owner, untrusted: set[Path], leave_out: Callable[[PurePosixPath, str], None]
    ) -> None:
        """`untrusted` are the folders that guests have written. `leave_out` is told each path that stays, and why."""
        self._home, self._untrusted, self._leave_out = Path(os.path.realpath(owner.home)), untrusted, leave_out
        self._denied = denied_paths(sandbox.profile.mount_policy.deny_paths, sandbox.name, owner)
        self._protected = denied_paths((*LOGIN_FILES, *CREDENTIALS, *host_state()), sandbox.name, owner)
        self._login_ids = {_identity(path.stat()) for path in self._protected if os.path.isfile(path)}  # noqa: PTH113
        self._copied = copied.folders()
        self._bytes = self._names = 0

    def read(self, entry: PurePosixPath) -> list[HomeFile]:
        """The files at or under one entry. One that is too large gives none, and leaves its room to the next."""
        before = self._bytes, self._names
        try:
            return list(self._files(entry, self._home / entry, ()))
        except _TooMuch:
            self._bytes, self._names = before
            limits = f"{format_size(MAX_BYTES)}, {MAX_NAMES:,} names or {MAX_DEPTH} levels"
            self._leave_out(entry, f"with it, home_files would pass {limits}; name less of it")
            return []

    def _files(self, path: PurePosixPath, source: Path, above: tuple[Path, ...]) -> Iterator[HomeFile]:
        self._names += 1
        if self._names > MAX_NAMES or len(above) > MAX_DEPTH:
            raise _TooMuch
        try:
            real = self._resolve(source)
            with walked(real) as handle:
                status = os.fstat(handle)
                self._check(path, real, status, above)
                if stat.S_ISREG(status.st_mode):
                    yield HomeFile(path, self._content(handle), bool(status.st_mode & stat.S_IXUSR))
                    return
                names = sorted(child.name for child in path_of(handle).iterdir() if child.name not in _NOT_WANTED)
        except FileNotFoundError:
            return
        except (Refused, OSError) as error:
            self._leave_out(path, getattr(error, "strerror", None) or str(error))
            return
        for name in names:
            yield from self._files(path / name, real / name, (*above, real))

    def _resolve(self, source: Path) -> Path:
        *steps, real = steps_to(source, self._untrusted)
        for link in filter(Path.is_symlink, steps if self._copied else ()):
            folder = next((folder for folder in link.parents if folder in self._copied), None)  # the innermost
            if folder and not _is_in(canonical(link, self._untrusted), folder):
                raise Refused(
                    f"{link} is a link out of {folder}, and a guest that had a copy of that could have planted it;"
                    " remove the link, or put the files themselves there"
                )
        return real

    def _check(self, path: PurePosixPath, real: Path, status: os.stat_result, above: tuple[Path, ...]) -> None:
        is_folder = stat.S_ISDIR(status.st_mode)
        if not is_folder and not stat.S_ISREG(status.st_mode):
            raise Refused("it is a FIFO, a device or a socket")
        if not path.name.isprintable() or "\\" in path.name:
            raise Refused("its name has a backslash or an unprintable character; rename it")
        if not is_folder and (any(map(is_login_name, (path.name, real.name))) or _identity(status) in self._login_ids):
            raise Refused("login files are never copied")
        for each in (self._home / path, real):
            if denied := next((denied for denied in self._denied if _is_in(each, denied)), None):
                raise Refused(f"denyPaths has {denied}")
            if denied := next((one for one in self._protected if _is_in(each, one) or _is_in(one, each)), None):
                raise Refused(f"it leads to {denied}, which is never copied")
        if any(_is_in(folder, real) for folder in above):
            raise Refused("it is a link to a folder above it")

    def _content(self, handle: int) -> bytes:
        with path_of(handle).open("rb") as file:
            content = file.read(MAX_BYTES - self._bytes + 1)
        self._bytes += len(content)
        if self._bytes > MAX_BYTES:
            raise _TooMuch
        return content


def _is_in(path: Path, folder: Path) -> bool:
    """As `is_relative_to`, which is too slow to ask a hundred times for each file."""
    return path.parts[: len(folder.parts)] == folder.parts


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
