"""The kernel's mount calls, by descriptor, so that no path is looked up again after it was checked.

They need Linux 5.12 and glibc 2.36.
"""

import ctypes
import errno
import os
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from airlock.host.handles import opened

_libc = ctypes.CDLL(None, use_errno=True)
_groups_lock = threading.RLock()

_AT_EMPTY_PATH, _AT_RECURSIVE = 0x1000, 0x8000
_OPEN_TREE_CLONE = 0x1
_MOVE_BY_DESCRIPTORS = 0x4 | 0x40  # MOVE_MOUNT_F_EMPTY_PATH and MOVE_MOUNT_T_EMPTY_PATH
_RDONLY, _NOSUID, _NODEV = 0x1, 0x2, 0x4  # the same in mount(2) and mount_setattr(2)
_IDMAP = 0x100000
_MS_PRIVATE = 1 << 18
_MNT_DETACH, _UMOUNT_NOFOLLOW = 0x2, 0x8


@contextmanager
def acting_as(uid: int, gid: int, groups: Sequence[int] = ()) -> Iterator[None]:
    """Within, the kernel checks this thread's use of files as that user's, and new files are theirs."""
    if os.geteuid() != 0:  # a caller who is not root has no rights but their own
        yield
        return
    with _groups_lock:  # the ids belong to the thread, the groups to the process
        own_groups = os.getgroups()
        os.setgroups(groups)
        own_gid, own_uid = _libc.setfsgid(gid), _libc.setfsuid(uid)
        try:
            if _libc.setfsuid(uid) % 2**32 != uid:  # the call reports no failure, only the id in force
                raise OSError(errno.EPERM, f"cannot act as user {uid}")
            yield
        finally:
            _libc.setfsuid(own_uid)
            _libc.setfsgid(own_gid)
            os.setgroups(own_groups)


def bind(source: int, target: int, *, read_only: bool) -> None:
    """Show `source`, and all that is mounted below it, at `target`."""
    with _cloned(source) as tree:
        restrict(tree, read_only=read_only)
        _attach(tree, target)


def map_ids(target: Path, user_namespace: int) -> None:
    """Replace all that is mounted at `target` and below with a copy that has the namespace's id maps."""
    with opened(target) as original, _cloned(original) as tree:
        _set_attributes(tree, _IDMAP, user_namespace)
        unmount(target)
        with opened(target) as mount_point:
            _attach(tree, mount_point)


def restrict(tree: int, *, read_only: bool) -> None:
    """Private as well, so that what is mounted or unmounted here happens in neither the user's folder nor a guest."""
    _set_attributes(tree, _NOSUID | _NODEV | (_RDONLY if read_only else 0))


def mount_scratch(target: Path) -> None:
    """An empty file system in memory."""
    _checked(_libc.mount(b"airlock", bytes(target), b"tmpfs", ctypes.c_ulong(_NOSUID | _NODEV), b"mode=0700"))


def unmount(target: Path) -> None:
    """All that is mounted at `target` and below, in use or not."""
    while target.resolve() in mount_points():
        with opened(target) as tree:
            restrict(tree, read_only=False)
        _checked(_libc.umount2(bytes(target), _MNT_DETACH | _UMOUNT_NOFOLLOW))


def mount_points(process: str = "thread-self") -> set[Path]:
    """As that process sees them. A service with a namespace of its own asks about process 1."""
    fields = (line.split(b" ")[4] for line in Path("/proc", process, "mountinfo").read_bytes().splitlines())
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field) for field in fields)
    return {Path(os.fsdecode(path)) for path in unescaped}


@contextmanager
def _cloned(source: int) -> Iterator[int]:
    tree = _checked(_libc.open_tree(source, b"", _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_EMPTY_PATH | _AT_RECURSIVE))
    try:
        yield tree
    finally:
        os.close(tree)


def _attach(tree: int, target: int) -> None:
    _checked(_libc.move_mount(tree, b"", target, b"", _MOVE_BY_DESCRIPTORS))


def _set_attributes(tree: int, flags: int, user_namespace: int = 0) -> None:
    attributes = struct.pack("4Q", flags, 0, _MS_PRIVATE, user_namespace)
    size = ctypes.c_size_t(len(attributes))
    _checked(_libc.mount_setattr(tree, b"", _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, size))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
