"""What is generated for a Lima VM, and the decisions about its image and about an ordinary VM."""

import hashlib
import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from airlock.host.backends.interface import Disk, Machine
from airlock.host.backends.lima import config, images
from airlock.host.backends.lima.config import Settings
from ansible_collections.airlock.sandbox.plugins.module_utils._backend import lima_vm
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure

DISKS = (Disk("/staged/0", "/workspace"), Disk("/staged/1", "/srv/{{.Home}}", read_only=True))
MACHINE = Machine("box", "debian", True, 2, 1 << 30, 4 << 30, 0, "wire", "hash", uid=1501, gid=1501, disks=DISKS)
MACHINE = replace(MACHINE, link="198.18.0.0/30")


def test_lima_is_told_to_share_and_forward_nothing():
    document = json.loads(config.document("box", Settings.of(MACHINE), own_kernel=False))
    assert (document["plain"], document["propagateProxyEnv"], document["ssh"]["forwardAgent"]) == (True, False, False)
    assert not document.keys() & {"base", "mounts", "portForwards", "networks"}


def test_a_guest_path_is_no_template():
    (step,) = json.loads(config.document("box", Settings.of(MACHINE), own_kernel=False))["provision"]
    assert '/srv/{{"{{"}}.Home}}' in step["script"]


def test_qemu_gets_the_link_and_the_shares_only_when_it_runs_the_vm():
    wrapper = config.qemu_wrapper("echo", Settings.of(replace(MACHINE, uid=1000, gid=1000)))

    def called(*arguments):
        return subprocess.check_output(["/bin/sh", "-c", wrapper, "qemu", *arguments], text=True).split()

    assert called("-accel", "help") == ["-accel", "help"]
    shares = [word for word in called("-pidfile", "qemu.pid") if word.startswith("local,")]
    assert [share.endswith(",readonly=on") for share in shares] == [False, True]


def test_a_command_reaches_the_guest_word_for_word(tmp_path):
    (tmp_path / "sudo").write_text('#!/bin/sh\nshift 4; exec "$@"\n')
    (tmp_path / "sudo").chmod(0o755)
    text = 'it\'s "$HOME" `id`;\n*'
    command = config.remote_command(["sh", "-c", 'printf %s "$1$A$LEAK"', "sh", text], {"A": text}, 1000, "/")
    env = {"PATH": f"{tmp_path}:{os.defpath}", "LEAK": "leaked"}
    assert subprocess.check_output(["/bin/sh", "-c", command], text=True, env=env) == text * 2


def test_every_change_needs_a_restart_and_a_stopped_vms_mounts_are_no_change():
    actual = Settings.of(MACHINE)
    assert config.drift(actual, replace(MACHINE, disks=None, policy_hash="other")) == []
    (change,) = config.drift(actual, replace(MACHINE, cpus=4))
    assert (str(change), change.needs_restart) == ("cpus: 2 -> 4", True)


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    for name in ("disk", "kernel"):
        (tmp_path / name).write_text(name)
    plain = {"alias": "plain", "file": str(tmp_path / "disk")}
    listed = [plain, plain | {"alias": "direct", "kernel": str(tmp_path / "kernel")}]
    monkeypatch.setattr(images, "CATALOG", tmp_path / "catalog.json")
    images.CATALOG.write_text(json.dumps(listed))
    (tmp_path / "vm").mkdir()
    return tmp_path


def test_an_images_digest_is_that_of_its_file(catalog):
    assert images.pinned("plain")[0] == hashlib.sha256(b"disk").hexdigest()
    with pytest.raises(Failure, match="add it to lima_images"):
        images.pinned("other")


@pytest.mark.parametrize(("alias", "part"), [("plain", "disk"), ("direct", "kernel")])
def test_an_image_that_changes_after_its_check_is_refused(catalog, alias, part):
    _, reference = images.pinned(alias)
    (catalog / part).write_text("swapped")
    with pytest.raises(Failure, match="changed after it was checked"):
        images.install(reference, catalog / "vm", 1 << 30)


@pytest.mark.parametrize(
    ("running", "state", "cpus", "steps"),
    [
        (True, "started", 1, []),
        (True, "stopped", 1, ["stop"]),
        (True, "started", 2, ["stop", "edit", "start"]),
        (False, "stopped", 2, ["edit"]),
        (True, "absent", 1, ["delete"]),
    ],
)
def test_an_ordinary_vm_takes_only_the_steps_that_it_needs(running, state, cpus, steps):
    assert lima_vm.steps(lima_vm.Vm(Path("/vm"), running, {"cpus": 1}), state, {"cpus": cpus}) == steps
