"""A power cut while Guard's release is installed leaves nothing that the next play takes for whole."""

import os

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._backend import installed
from ansible_collections.airlock.sandbox.plugins.modules import guard_release


class Module:
    """It notes each command by its program, with whether the venv then counted as sound."""

    def __init__(self):
        self.params, self.ran = {"requirements": ""}, []

    def run_command(self, argv, check_rc):
        self.ran.append(("pip" if "pip" in argv else argv[0], guard_release.has_venv()))


@pytest.fixture
def home(monkeypatch, tmp_path):
    for folder in ("pip", "releases/one"):
        (tmp_path / folder).mkdir(parents=True)
    paths = {"HOME": tmp_path, "PACKAGES": tmp_path, "PINS": tmp_path / "pins", "UNSOUND": tmp_path / "unsound"}
    for name, path in (paths | {"PYTHON": guard_release.SYSTEM_PYTHON}).items():
        for module in (guard_release, installed):
            monkeypatch.setattr(module, name, path, raising=False)
    monkeypatch.setattr(os, "umask", lambda mask: mask)
    return tmp_path


def test_a_venv_counts_as_missing_from_before_pip_changes_it_until_that_is_on_disk(home):
    guard_release.install(module := Module(), home / "releases/one", {home / "pins": "new"})
    assert module.ran == [("sync", False), ("pip", False), ("sync", False), ("sync", True), ("sync", True)]


def test_a_file_is_on_disk_before_it_replaces_the_old_one(home, monkeypatch):
    (unit := home / "unit").write_text("old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_size, unit.read_text())))
    guard_release.replace(unit, "newer")
    assert (synced, unit.read_text()) == ([(5, "old")], "newer")
