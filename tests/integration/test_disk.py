"""Disk sizes need the machine's real root, which lab hosts lack. So this drives the backend on the lab's own Incus."""

import os
import shutil
import socket
import struct
import subprocess
from dataclasses import replace

import pytest

from airlock.host import layout
from airlock.host.backends.incus.backend import Incus
from airlock.host.backends.interface import Degraded, Machine
from airlock.library.backend import Failure, pool_folder
from tests.lab.driver import eventually
from tests.lab.labctl import daemon, images
from tests.lab.labctl.layout import STATE

MiB = 2**20
FULL = "Disk quota exceeded"
# Allocates until it is refused, and writes no data.
FILL = (
    "for size in 256M 16M 1M 64K; do while fallocate -l $size $0/fill-$size-$((n += 1))-$$; do :; done; done; sync -f /"
)
# BTRFS_IOC_SUBVOL_CREATE on /root, and then the same with high bits that the kernel ignores.
SUBVOLUME = """
import ctypes, os
for request in 0x5000940E, 0xFF5000940E:
    name = ctypes.create_string_buffer(bytes(8) + b"own", 4096)
    ctypes.CDLL(None, use_errno=True).ioctl(os.open("/root", 0), ctypes.c_ulong(request), name)
    print(os.strerror(ctypes.get_errno()))
"""


def as_the_daemon_sees(path):
    """The pool is mounted in the daemon's own mount namespace."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"{STATE}/incus/unix.socket")
        pid = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    return f"/proc/{pid}/root{path}"


@pytest.fixture
def backend(lab, monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "RUN", tmp_path)
    monkeypatch.setattr(layout, "STATE", tmp_path)
    monkeypatch.setenv("INCUS_DIR", as_the_daemon_sees(f"{STATE}/incus"))
    monkeypatch.setenv("INCUS_CONF", f"{STATE}/client")
    subprocess.run(daemon.inside("ip", "link", "add", "disk-a", "type", "veth", "peer", "disk-b"), check=True)
    daemon.incus("storage", "create", "airlock", "btrfs", "size=4GiB")
    daemon.incus("project", "create", "airlock", "-c", "features.images=false")
    yield Incus()
    for name in ("small", "hog", "builder", "image"):
        Incus().delete(name)
    daemon.incus("project", "delete", "airlock")
    daemon.incus("storage", "delete", "airlock")
    subprocess.run(daemon.inside("ip", "link", "delete", "disk-a"), check=True)


def test_no_guest_passes_its_size_or_stops_its_neighbour_and_a_full_one_is_still_served(backend):
    def run(name, script, *arguments):
        return backend.run(name, ["sh", "-c", script, *arguments], timeout=300)

    def fill(name, *folders):
        """Gives what it holds then. A pass may give it more."""
        for folder in folders * 2:
            assert FULL in run(name, FILL, folder).stderr
            backend.tend_disks()
        return sum(
            int(line.split()[0]) for line in run(name, "du -sx --block-size=1 $0 $@", *folders).stdout.splitlines()
        )

    assert backend.enforces_disk_size()
    small = Machine("small", images.build("host").name, False, 1, 256 * MiB, 900 * MiB, 200, "disk-a", "hash")
    backend.create(replace(small, name="builder", disk=3072 * MiB))
    # As an image of an earlier release has it.
    old = pool_folder() / "containers/airlock_builder/rootfs/old"
    subprocess.run(["btrfs", "-q", "subvolume", "create", "old"], cwd=old.parent, check=True)
    backend.images.keep("builder", "image")
    backend.images.copy("image", small)
    backend.start("small")

    refusals = backend.run("small", ["python3", "-c", SUBVOLUME]).stdout.splitlines()
    assert refusals == ["Inappropriate ioctl for device"] * 2
    assert run("small", "cp --reflink=always /bin/sh /root/own").status == 0

    backend.images.copy("image", replace(small, name="hog", disk=20480 * MiB, wire="disk-b"))
    backend.start("hog")
    assert 1024 * MiB < fill("hog", "/") < 3584 * MiB
    assert shutil.disk_usage(pool_folder()).free > 400 * MiB
    assert run("small", "fallocate -l 50M /small").status == 0
    backend.delete("hog")

    assert 700 * MiB < fill("small", "/old", "/") <= 900 * MiB
    backend.take_snapshot("small", "full")
    backend.label("small", "another hash")
    backend.stop("small", force=True)
    backend.restore_snapshot("small", "full")
    backend.start("small")
    backend.tend_disks()
    write = "fallocate -l 8M /settings"
    assert FULL in run("small", write).stderr and backend.is_full("small")
    with backend.making_room("small"):
        backend.tend_disks()
        assert run("small", write).status == 0
    backend.tend_disks()
    assert FULL in run("small", f"{write}-2").stderr

    with pytest.raises(Degraded, match="these are full: small"):
        backend.health_checks()["pool"]()


def test_doctor_fails_for_a_nearly_full_pool_and_for_one_that_nothing_tends(backend):
    check = backend.health_checks()["pool"]
    with pytest.raises(Failure, match="airlock-disks"):
        check()
    backend.tend_disks()
    assert "each has its diskSize" in eventually(lambda: backend._pool._btrfs.is_consistent() and check())
    with (pool_folder() / "other").open("wb") as other:
        os.posix_fallocate(other.fileno(), 0, shutil.disk_usage(other.name).free - 500 * MiB)
        os.fsync(other)
    with pytest.raises(Failure, match=r"nearly full.*incus storage set"):
        check()
