"""Staging: each permitted source is bind-mounted under a folder of root's, which is all that a backend sees."""

import os
import stat
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath

from airlock.host.backends.interface import Disk
from airlock.host.handles import opened, walked
from airlock.host.mounts import owner_only
from airlock.host.mounts.calls import bind, mount_points, mount_scratch, restrict, unmount
from airlock.host.mounts.planning import Share, goes_to_stand_in, plan, reported_at
from airlock.host.mounts.sources import add_guest_written, as_owner, folders_above, guest_written, listing
from airlock.host.mounts.watching import record, replaced_paths
from airlock.host.mounts.workspace import history_check, workspace_folder
from airlock.host.owner import Owner
from airlock.library.profile import Sandbox

__all__ = ["check", "guest_written", "history_check", "replaced_paths", "stage", "unstage", "workspace_folder"]


def check(sandbox: Sandbox, owner: Owner) -> None:
    """Raises Invalid with every mount that is refused, and the workspace if that is. Changes nothing."""
    plan(sandbox, owner, sandbox.workspace)


def stage(sandbox: Sandbox, owner: Owner, staging: Path, *, served_by_root: bool = False) -> tuple[Disk, ...]:
    """Checks again and mounts afresh, in the host's mount namespace. A failure leaves nothing staged.

    A workspace that is copied has no part in this: a guest that has its copy starts without the folder.
    """
    unstage(staging)
    shares = plan(sandbox, owner)
    if not shares:
        return ()
    add_guest_written(share.source for share in shares if share.mount.writable)
    staging.mkdir(mode=0o700, parents=True)
    targets = {staging.resolve() / str(index): share for index, share in enumerate(shares)}
    try:
        disks = tuple(_stage(share, owner, target, served_by_root) for target, share in targets.items())
        record(staging, targets)
    except BaseException:
        unstage(staging)
        raise
    return disks


def unstage(staging: Path) -> None:
    """Nothing here descends into a folder, so no fault can delete a user's file."""
    if not staging.exists():
        return
    for entry in staging.iterdir():
        unmount(entry)
        if entry.is_dir():
            entry.rmdir()
        else:
            entry.unlink()  # the record, or a draft of it
    staging.rmdir()


def _stage(share: Share, owner: Owner, target: Path, served_by_root: bool) -> Disk:
    target.mkdir()
    read_only = not share.mount.writable
    with reported_at(share.mount), ExitStack() as stack:
        with as_owner(owner):
            source = stack.enter_context(walked(share.source, create=share.is_new))
        if (share.is_new or not read_only) and goes_to_stand_in(source, owner):
            os.chown(".", owner.uid, owner.gid, dir_fd=source)
        if share.hidden:
            _mount_without(share.hidden, source, target)
        else:
            with opened(target) as mount_point:
                bind(source, mount_point, read_only=read_only)
        _protect(share.read_only_paths, target, owner)
        if served_by_root:
            owner_only.confine(target, owner, read_only=read_only)
    recursive = any(target in point.parents for point in mount_points())
    return Disk(str(target), str(share.guest_path), read_only, recursive)


def _protect(read_only: Collection[PurePath], target: Path, owner: Owner) -> None:
    """The folders on the way become mount points too. Else a guest could rename one and make a new one."""
    for path in sorted({*folders_above(read_only), *read_only}):
        with opened(target) as root, ExitStack() as stack:
            with as_owner(owner):
                mount_point = stack.enter_context(walked(path, root))
            bind(mount_point, mount_point, read_only=path in read_only)


def _mount_without(hidden: Collection[PurePath], source: int, target: Path) -> None:
    """A read-only view that lacks the hidden paths. Covering them would miss those that are made later."""
    mount_scratch(target)
    _mirror(hidden, source, target)
    with opened(target) as view:
        restrict(view, read_only=True)


def _mirror(hidden: Collection[PurePath], folder: int, copy: Path) -> None:
    """Mounts each entry by itself. A folder that could hold a hidden path is rebuilt the same way."""
    status = os.fstat(folder)
    os.chown(copy, status.st_uid, status.st_gid)
    copy.chmod(stat.S_IMODE(status.st_mode))
    for name in listing(folder):
        if PurePath(name) in hidden:
            continue
        below = {path.relative_to(name) for path in hidden if path.parts[0] == name}
        with suppress(FileNotFoundError), opened(name, folder) as entry:  # an entry may go while we list
            _mirror_entry(below, entry, copy / name)


def _mirror_entry(hidden: Collection[PurePath], entry: int, copy: Path) -> None:
    kind = stat.S_IFMT(os.fstat(entry).st_mode)
    if kind == stat.S_IFLNK:
        copy.symlink_to(os.readlink("", dir_fd=entry))
    elif kind == stat.S_IFDIR and hidden:
        copy.mkdir()
        _mirror(hidden, entry, copy)
    elif kind in (stat.S_IFDIR, stat.S_IFREG):
        (copy.mkdir if kind == stat.S_IFDIR else copy.touch)()
        with opened(copy) as mount_point:
            bind(entry, mount_point, read_only=True)
