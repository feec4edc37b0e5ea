"""The host records what it has written into a guest only once that is on disk."""

import fcntl
import shutil
from dataclasses import replace

import pytest

from airlock.host import files
from airlock.host.apply import converge
from airlock.host.operations import first_boot, home_files, lifecycle, provision
from airlock.library.profile import Registry
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import FakeHost


@pytest.fixture
def host(monkeypatch, tmp_path):
    use_folder(monkeypatch, tmp_path)
    return FakeHost(monkeypatch, tmp_path)


def disk_fails(name):
    raise OSError("the disk is gone")


@pytest.mark.parametrize("lacking", ["packages", "login", "home_files"])
def test_a_step_that_is_not_on_disk_stays_due(host, monkeypatch, lacking):
    host.bring_to("open")
    sandbox = host.store.record().sandbox
    if lacking == "packages":
        host.store.amend(sandbox=replace(sandbox, profile=replace(sandbox.profile, packages=("jq",))))
        monkeypatch.setattr(provision, "install_packages", lambda *_: None)
    elif lacking == "home_files":
        host.store.amend(sandbox=replace(sandbox, home_files=("~/.vimrc",)))
        monkeypatch.setattr(home_files, "_transfer", lambda *_: ([], []))
    else:
        host.store.progress(**{lacking: "old"})
    before = host.store.record().guest
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is gone"):
        patch.setattr(host.backend, "flush", disk_fails)
        host.locked(lifecycle.start)
    assert host.store.record().guest == before
    host.locked(lifecycle.start)
    assert getattr(host.store.record().guest, lacking) != getattr(before, lacking)


def test_settings_that_are_not_on_disk_stay_due_even_if_the_old_ones_are_wanted_again(host, monkeypatch):
    host.bring_to("open")
    written = []
    monkeypatch.setattr(provision, "write_settings", lambda _, wanted: written.append(wanted))
    host.store.progress(discovered={"npm": Registry(("https://npm.example",))})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is gone"):
        patch.setattr(host.backend, "flush", disk_fails)
        host.locked(lifecycle.start)
    host.store.progress(discovered={})
    for _ in range(2):
        host.locked(lifecycle.start)
    assert len(written) == 2


def test_a_guest_is_not_handed_over_before_its_first_boot_is_on_disk(host):
    host.bring_to("provisioning")
    host.backend.flush = disk_fails
    with pytest.raises(OSError, match="disk is gone"):
        host.locked(first_boot.first_boot)
    assert not host.store.record().guest.handed_over


def test_a_guest_that_draws_out_its_flush_does_not_hold_the_sandboxs_lock(host):
    host.bring_to("open")
    taken = []

    def take_lock(name):
        with files.locked(host.paths.lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
            taken.append(name)

    host.backend.flush = take_lock
    host.succeeds("snapshot create {} new")
    assert taken == [host.paths.name]


def test_a_first_boot_is_taken_up_again_only_if_the_host_has_stayed_up(host):
    host.bring_to("provisioning")
    host.locked(lambda instance: instance.start())

    def planned():
        sandbox, request = host.store.record().sandbox, converge.Request((), "root", check=True)
        return host.locked(lambda instance: converge.take_steps(instance, sandbox, request)).lines[0]

    assert planned() == "provision it"
    shutil.rmtree(host.paths.run)
    assert planned() == "delete the old instance"
