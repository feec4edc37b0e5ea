"""Keeps the guests of a btrfs pool within their disk sizes, and together within the room that there is.

`shares` decides. `Pool.share` measures, and sets the limits of the guests that run. It is called before a guest starts,
after a change to its disk, and every few seconds by airlock-disks.service. Nothing is remembered from one call to the
next but loans, and a loan counts only while its borrower holds a lock. So a kill leaves no limit raised.
"""

import fcntl
import functools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from airlock.host import files, layout
from airlock.host.backends.incus import config, shares
from airlock.host.backends.incus.btrfs import Btrfs
from airlock.host.backends.incus.shares import LOAN, MARGIN, Guest, Limits
from airlock.host.backends.interface import Degraded
from airlock.library.backend import POOL, PROJECT, Failure, call, incus_folder, pool_folder, query

_STALE_SECONDS = 120
_WORTH_TRIMMING = 256 << 20
_SERVICE = "airlock-disks.service"


def check_space(driver: str) -> str:
    _require_writable()
    space = query(f"/storage-pools/{POOL}/resources")["space"]
    # Incus counts as free what btrfs has set aside for metadata.
    free = shutil.disk_usage(pool_folder()).free if driver == "btrfs" else space["total"] - space["used"]
    enlarge = f"it with `incus storage set {POOL} size=SIZE`" if _file().exists() else "its source"
    _require_free(f"the pool {POOL}", free, space["total"], f"remove sandboxes or snapshots, or enlarge {enlarge}")
    if _file().exists():
        disk = shutil.disk_usage(_file())
        _require_free(f"the disk under {_file()}", disk.free, disk.total, "free some space there, or remove sandboxes")
    return f"{_size(free)} of {_size(space['total'])} free"


class Pool:
    @functools.cached_property
    def _btrfs(self) -> Btrfs:
        return Btrfs(pool_folder())

    def share(self, borrower: str = "") -> None:
        with files.locked(layout.RUN / ".disk-shares.lock"):
            _require_writable()
            self._btrfs.set_up()
            if not (is_consistent := self._btrfs.is_consistent()):
                self._btrfs.rescan()
            guests = self._running()
            if borrower and borrower not in (each.name for each in guests):
                raise Failure(f"btrfs keeps no count of {borrower}, so its disk has no limit; remove that sandbox")
            allowed = shares.share(guests, _room(guests))
            for guest in guests:
                if guest.name == borrower:
                    lent = shares.loan(guest, has_room=_free(reserves=0.5) > LOAN)
                    _loan_file(borrower).write_text(f"{lent.referenced} {lent.exclusive}")
                if is_consistent or guest.name == borrower:  # counts are too low during a rescan
                    for volume, limits in shares.limits(guest, allowed[guest.name], _lent(guest.name)).items():
                        self._btrfs.limit(volume, limits)

    def tend(self) -> None:
        """The service's pass. Space that guests have freed goes back to the host, which old kernels never do."""
        self.share()
        _stamp().touch()
        if _file().exists() and _unwritten() < -_WORTH_TRIMMING and _is_older(_stamp("trimmed"), 60):
            _stamp("trimmed").touch()
            call("fstrim", str(pool_folder()))

    @contextmanager
    def changing(self, name: str) -> Iterator[None]:
        """Around a request in which Incus writes its own files, and may change a guest's limits or counts."""
        with ExitStack() as stack:
            with suppress(OSError, Failure):  # the request itself will say what is wrong with the pool
                stack.enter_context(self.lending(name))
            yield
        with suppress(OSError, Failure):
            self.share()

    @contextmanager
    def lending(self, name: str) -> Iterator[None]:
        """The guest counts as running meanwhile. The next pass ends the loan."""
        with files.locked(_loan_file(name), fcntl.LOCK_SH):
            self.share(borrower=name)
            yield

    def is_full(self, name: str) -> bool:
        guests = self._running()
        allowed = shares.share(guests, _room(guests))
        return any(each.name == name and min(each.unused, allowed[name]) < LOAN for each in guests)

    def check(self) -> str:
        if _is_older(_stamp(), _STALE_SECONDS):
            raise Failure(f"limits do not follow the free space; see `journalctl -u {_SERVICE}`, or run site.yml")
        if not self._btrfs.is_consistent():
            raise Degraded("btrfs is counting what each guest holds again, and limits are loose until it is done")
        guests = self._running()
        allowed = shares.share(guests, _room(guests))
        if names := [each.name for each in guests if not each.virtual and not _is_filtered(each.name)]:
            raise Degraded(f"until their next start, these can pass their diskSize in a subvolume: {', '.join(names)}")
        if names := [each.name for each in guests if allowed[each.name] < min(MARGIN, each.unused)]:
            raise Degraded(f"these are full before their diskSize: {', '.join(names)}; give the pool or its disk room")
        if names := [each.name for each in guests if not each.virtual and each.unused < LOAN]:
            raise Degraded(f"these are full: {', '.join(names)}; delete files there, or raise diskSize")
        short = [f"{each.name} {_size(allowed[each.name])}" for each in guests if allowed[each.name] < each.unused]
        return f"less than diskSize can be written at once: {', '.join(short)}" if short else "each has its diskSize"

    def _running(self) -> list[Guest]:
        guests = []
        for instance in query(f"/instances?recursion=1&project={PROJECT}") or ():
            name, virtual = instance["name"], instance["type"] == "virtual-machine"
            size = instance["devices"].get("root", {}).get("size", "")
            is_ours = instance["config"].get(config.MANAGED) == "true" and size.isdecimal()
            if is_ours and (instance["status"] != "Stopped" or _is_borrowing(name)):
                path = pool_folder() / ("virtual-machines" if virtual else "containers") / f"{PROJECT}_{name}"
                with suppress(FileNotFoundError):  # it is another cluster member's, or was deleted just now
                    is_set = config.SIZE_IS_SET in instance["config"]
                    guests.append(Guest(name, int(size), self._btrfs.volumes(path), is_set, virtual))
        return guests


def _file() -> Path:
    """Where the pool is a sparse file."""
    return incus_folder() / "disks" / f"{POOL}.img"


def _room(guests: list[Guest]) -> int:
    return _free(reserves=1) - sum(volume.pending for guest in guests for volume in guest.volumes)


def _free(reserves: float) -> int:
    """In the pool and under it, with that part of their reserves left alone."""

    def of(path: Path) -> int:
        disk = shutil.disk_usage(path)
        return disk.free - int(shares.reserve(disk.total) * reserves)

    return min(of(pool_folder()), of(_file()) - max(0, _unwritten())) if _file().exists() else of(pool_folder())


def _unwritten() -> int:
    """What guests have allocated in the pool, as with fallocate, and its file has yet to take from the host."""
    return shutil.disk_usage(pool_folder()).used - _file().stat().st_blocks * 512


def _require_writable() -> None:
    if pool_folder().exists() and os.statvfs(pool_folder()).f_flag & os.ST_RDONLY:
        raise Failure(
            f"the pool {POOL} is read-only, as after a write to it failed; see `journalctl -k`, free some space on the"
            " disk that holds it, and reboot"
        )


def _require_free(what: str, free: int, total: int, cure: str) -> None:
    if free < shares.reserve(total) + min(shares.reserve(total), _WORTH_TRIMMING):
        raise Failure(f"{what} is nearly full, with {_size(free)} free, so guests can hardly write; {cure}")


def _loan_file(name: str) -> Path:
    return layout.RUN / f".{name}.disk-loan"


def _is_borrowing(name: str) -> bool:
    try:
        if _loan_file(name).exists():
            with files.locked(_loan_file(name), fcntl.LOCK_EX | fcntl.LOCK_NB):
                _loan_file(name).write_text("")
    except BlockingIOError:
        return True
    return False


def _lent(name: str) -> Limits:
    return Limits(*map(int, _loan_file(name).read_text().split())) if _is_borrowing(name) else Limits()


def _is_filtered(name: str) -> bool:
    """Incus writes this file as it starts a container."""
    return config.NO_SUBVOLUMES.encode() in (files.read(incus_folder() / f"security/seccomp/{PROJECT}_{name}") or b"")


def _stamp(what: str = "shared") -> Path:
    return layout.RUN / f".disks-{what}"


def _is_older(stamp: Path, seconds: int) -> bool:
    return not stamp.exists() or time.time() - stamp.stat().st_mtime > seconds


def _size(number: int) -> str:
    return f"{number / 2**30:.1f}GiB"
