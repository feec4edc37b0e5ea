"""Which requests to Incus are made under the lock on ranges of ids, and what a spare is given before it starts."""

import fcntl
import json
from dataclasses import replace

import pytest

from airlock.host import files, layout
from airlock.host.backends.incus import backend, config, images
from airlock.host.backends.interface import Machine
from tests.unit.approvals.helpers import use_folder

PLAIN = Machine("box", "debian", False, 1, 1 << 30, 5 << 30, 100, "wire", "hash")
MAPPED = replace(PLAIN, uid=1000, gid=1000)


class Daemon:
    """It has one instance, under whichever name, and notes each change with whether the lock was held."""

    def __init__(self):
        self.changes, self.instance, self.snapshot = [], None, None

    def holds(self, definition):
        self.instance = {
            "location": "none",
            "status": "Stopped",
            "type": "container",
            "architecture": "x",
            **definition,
        }

    def query(self, path, method="GET", body=None):
        if method == "GET":
            return self.snapshot if "/snapshots/" in path else self.instance
        if "config" in body:
            self.holds(body)
        return self._note(
            body.get("action") or ("copy" if "source" in body else "rename" if "name" in body else "define")
        )

    def call(self, *argv, stdin="", timeout=None, env=None):
        if stdin:
            self.holds(json.loads(stdin))
        self._note(argv[3])

    def _note(self, change):
        try:
            with files.locked(layout.RUN / ".id-ranges.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
                self.changes.append(change)
        except BlockingIOError:
            self.changes.append(f"{change}, locked")


@pytest.fixture
def daemon(monkeypatch, tmp_path):
    use_folder(monkeypatch, tmp_path)
    found = Daemon()
    for module in (backend, images):
        monkeypatch.setattr(module, "query", found.query)
    monkeypatch.setattr(backend, "call", found.call)
    monkeypatch.setattr(backend, "proxy_variables", dict)
    monkeypatch.setattr(backend, "_delegate_ids", lambda _: None)
    monkeypatch.setattr(backend.Incus, "member", lambda _: "")
    return found


@pytest.mark.parametrize("machine", [PLAIN, MAPPED])
def test_a_new_container_gets_its_range_under_the_lock_and_its_image_outside_it(daemon, machine):
    backend.Incus().create(machine)
    assert (daemon.changes, backend.Incus().drift(machine)) == (["create", "define, locked"], [])


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        (PLAIN, MAPPED, ["define, locked", "start, locked", "snapshot, locked"]),
        (MAPPED, PLAIN, ["define, locked", "start", "snapshot, locked"]),
        (MAPPED, replace(MAPPED, cpus=2), ["define", "start, locked", "snapshot"]),
        (PLAIN, replace(PLAIN, cpus=2), ["define", "start", "snapshot"]),
    ],
)
def test_only_what_makes_incus_choose_a_range_takes_the_lock(daemon, old, new, changes):
    daemon.snapshot, incus = config.definition(old), backend.Incus()
    daemon.holds(daemon.snapshot)
    incus.define(new)
    incus.start("box")
    incus.restore_snapshot("box", "old")
    assert daemon.changes == changes


def test_a_spare_gets_the_owners_ids_and_its_own_disk_size_when_it_is_defined(daemon):
    daemon.holds(config.shelved(config.definition(replace(PLAIN, disk=20 << 30)), {}))
    incus = backend.Incus()
    assert incus.images.take("spare", MAPPED)
    incus.define(MAPPED)
    assert (daemon.changes, daemon.instance["devices"]["root"]["size"]) == (["rename", "define, locked"], str(5 << 30))


def test_a_copy_is_made_under_the_lock_with_its_own_disk_size(daemon):
    backend.Incus().images.copy("image", PLAIN)
    assert (daemon.changes, daemon.instance["devices"]["root"]["size"]) == (["copy, locked"], str(5 << 30))
