"""btrfs's quota groups, through its ioctls and sysfs. `btrfs subvolume list` prints names that a guest chose."""

import errno
import fcntl
import os
import struct
import uuid
from contextlib import suppress
from pathlib import Path

from airlock.host.backends.incus.shares import Limits, Volume
from airlock.library.backend import Failure

_TREE_SEARCH, _INO_LOOKUP, _FS_INFO = 0xD0009411, 0xD0009412, 0x8400941F
_QUOTA_CTL, _QGROUP_LIMIT, _QUOTA_RESCAN = 0xC0109428, 0x8030942B, 0x4040942C
_SEARCH_KEY, _FOUND = struct.Struct("7Q3I36x"), struct.Struct("3Q2I")
_ROOT_TREE, _ROOT_REF, _SUBVOLUME_INODE = 1, 156, 256
_REFERENCED_AND_EXCLUSIVE, _ANY = 3, 2**64 - 1
_NEVER = "8"  # deeper than any tree


class Btrfs:
    def __init__(self, mount: Path) -> None:
        self._mount = mount
        self._sysfs = Path("/sys/fs/btrfs", str(uuid.UUID(bytes=_ioctl(mount, _FS_INFO, bytes(1024))[16:32])))

    def set_up(self) -> None:
        """The kernel forgets both settings when the pool is unmounted."""
        if not (self._sysfs / "qgroups").exists():
            _ioctl(self._mount, _QUOTA_CTL, struct.pack("2Q", 1, 0))
        # Incus keeps its own files inside a guest's limit. With this, the host's CAP_SYS_RESOURCE may pass it.
        with suppress(PermissionError):  # a root that lacks the capability has only the guest's loan
            (self._sysfs / "quota_override").write_text("1")
        # Or deleting a large subvolume would stop all accounting.
        (self._sysfs / "qgroups/drop_subtree_threshold").write_text(_NEVER)

    def is_consistent(self) -> bool:
        return (self._sysfs / "qgroups/inconsistent").read_text().strip() == "0"

    def rescan(self) -> None:
        """Returns at once."""
        try:
            _ioctl(self._mount, _QUOTA_RESCAN, bytes(64))
        except OSError as error:
            if error.errno != errno.EINPROGRESS:
                raise

    def volumes(self, subvolume: Path) -> tuple[Volume, ...]:
        """That subvolume, and then all that are nested in it."""
        if subvolume.stat().st_ino != _SUBVOLUME_INODE:
            raise Failure(f"{subvolume} is not a btrfs subvolume, so it can have no limit; remove that sandbox")
        ids = [struct.unpack_from("Q", _ioctl(subvolume, _INO_LOOKUP, struct.pack("2Q4080x", 0, _SUBVOLUME_INODE)))[0]]
        for parent in ids:
            ids += self._children(parent)
        return tuple(map(self._volume, ids))

    def limit(self, volume: Volume, limits: Limits) -> None:
        if limits != volume.limits:
            values = (_REFERENCED_AND_EXCLUSIVE, limits.referenced or _ANY, limits.exclusive or _ANY)
            _ioctl(self._mount, _QGROUP_LIMIT, struct.pack("4Q16x", volume.id, *values))

    def _children(self, parent: int) -> list[int]:
        found: list[int] = []
        while True:
            first = found[-1] + 1 if found else 0
            key = _SEARCH_KEY.pack(_ROOT_TREE, parent, parent, first, _ANY, 0, _ANY, _ROOT_REF, _ROOT_REF, 4096)
            answer, at = _ioctl(self._mount, _TREE_SEARCH, key.ljust(4096, b"\0")), _SEARCH_KEY.size
            if not (count := _SEARCH_KEY.unpack_from(answer)[-1]):
                return found
            for _ in range(count):
                _, _, child, _, length = _FOUND.unpack_from(answer, at)
                found.append(child)
                at += _FOUND.size + length

    def _volume(self, number: int) -> Volume:
        def read(name: str) -> int:
            return int((self._sysfs / f"qgroups/0_{number}" / name).read_text())

        pending, limits = read("rsv_data"), Limits(read("max_referenced"), read("max_exclusive"))
        return Volume(number, read("referenced") + pending, read("exclusive") + pending, pending, limits)


def _ioctl(path: Path, request: int, argument: bytes) -> bytes:
    descriptor, buffer = os.open(path, os.O_RDONLY | os.O_DIRECTORY), bytearray(argument)
    try:
        fcntl.ioctl(descriptor, request, buffer)
    finally:
        os.close(descriptor)
    return bytes(buffer)
