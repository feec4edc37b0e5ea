"""Disk sizes need the machine's real root, which lab hosts lack. So this drives the backend on the lab's own Incus."""

import subprocess
from dataclasses import replace

import pytest

from airlock.host import layout
from airlock.host.backends.incus.backend import Incus
from airlock.host.backends.interface import Machine
from tests.lab.labctl import daemon, images
from tests.lab.labctl.layout import STATE

MiB = 2**20


@pytest.fixture
def backend(lab, monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "RUN", tmp_path)
    monkeypatch.setattr(layout, "STATE", tmp_path)
    monkeypatch.setenv("INCUS_DIR", f"{STATE}/incus")
    monkeypatch.setenv("INCUS_CONF", f"{STATE}/client")
    subprocess.run(daemon.inside("ip", "link", "add", "disk-test", "type", "veth"), check=True)
    daemon.incus("storage", "create", "airlock", "btrfs", "size=4GiB")
    daemon.incus("project", "create", "airlock", "-c", "features.images=false")
    yield Incus()
    for name in ("sized", "builder", "image"):
        Incus().delete(name)
    daemon.incus("project", "delete", "airlock")
    daemon.incus("storage", "delete", "airlock")
    subprocess.run(daemon.inside("ip", "link", "delete", "disk-test"), check=True)


def test_a_write_stops_at_the_disk_size_also_in_a_copy_of_a_larger_prepared_image(backend):
    assert backend.enforces_disk_size()
    sized = Machine("sized", images.build("host").name, False, 1, 256 * MiB, 900 * MiB, 200, "disk-test", "hash")

    def fills_up():
        backend.start("sized")
        assert backend.run("sized", ["fallocate", "--length", "100M", "/small"]).status == 0
        filled = backend.run("sized", ["dd", "if=/dev/zero", "of=/big", "bs=1M", "count=1000"], timeout=300)
        backend.delete("sized")
        return "Disk quota exceeded" in filled.stderr

    backend.create(sized)
    assert fills_up()
    backend.create(replace(sized, name="builder", disk=3072 * MiB))
    backend.images.keep("builder", "image")
    backend.images.copy("image", sized)
    assert fills_up()
