"""Finding and opening a mount's source as its owner, in folders that a guest may have written to."""

import errno
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TypeVar

from airlock.host import files, layout
from airlock.host.handles import opened
from airlock.host.mounts.calls import acting_as
from airlock.host.owner import Owner

MAX_LINKS = 40  # as in the kernel

P = TypeVar("P", bound=PurePath)


class Refused(Exception):
    """A mount that cannot be made as written. The message gives the cause and the cure."""


@dataclass(frozen=True)
class _GuestWritten:
    folders: tuple[str, ...] = ()


def guest_written() -> set[Path]:
    """Every folder that a guest on this host could ever write to. What it planted outlives its sandbox."""
    try:
        return set(map(Path, (files.load(_guest_written_file(), _GuestWritten) or _GuestWritten()).folders))
    except files.Damaged as damaged:
        cure = "restore a backup, or check the folders that guests have written for links and delete it and its .spare"
        raise files.Damaged(damaged.path, damaged.fault, cure) from None


def host_documents() -> dict[Path, type]:
    return {_guest_written_file(): _GuestWritten}


def add_guest_written(folders: Iterable[Path]) -> None:
    with files.locked(_guest_written_file().with_suffix(".lock")):
        files.save(_guest_written_file(), _GuestWritten(tuple(sorted(map(str, guest_written().union(folders))))))


def _guest_written_file() -> Path:
    return layout.STATE / "guest-written.json"


def as_owner(owner: Owner) -> AbstractContextManager[None]:
    """A mount skips the folders above its source, so root must not walk where the owner could not."""
    if owner.name == "root":
        return acting_as(0, 0)
    return acting_as(owner.uid, owner.gid, os.getgrouplist(owner.name, owner.gid))


def canonical(path: PurePath, untrusted: Collection[Path]) -> Path:
    """The path without links; its end need not exist. Refuses a link inside any of the `untrusted` folders."""
    *_, end = steps_to(path, untrusted)
    return end


def steps_to(path: PurePath, untrusted: Collection[Path] = ()) -> Iterator[Path]:
    """Each name that resolving the path looks up, links included, and last the path without links."""
    resolved, pending, links = Path("/"), list(reversed(path.parts)), 0
    while pending:
        part = pending.pop()
        step = resolved.parent if part == ".." else Path("/") if part.startswith("/") else resolved / part
        yield step
        if not step.is_symlink():
            resolved = step
            continue
        if holder := next((folder for folder in step.parents if folder in untrusted), None):
            raise Refused(
                f"{step} is a link, and a guest could have planted it, since {holder} has been mounted writable;"
                " remove the link, or name the real folder"
            )
        if (links := links + 1) > MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
        pending += reversed(step.readlink().parts)
    yield resolved


def folders_above(paths: Iterable[P]) -> set[P]:
    """Without the root, or the folder in which relative paths start."""
    return {folder for path in paths for folder in path.parents[:-1]}


def listing(folder: int) -> dict[str, bool]:
    """Its names in order, and whether each is a folder. A link is none."""
    with opened(".", folder, os.O_RDONLY | os.O_DIRECTORY) as readable, os.scandir(readable) as entries:
        return dict(sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries))
