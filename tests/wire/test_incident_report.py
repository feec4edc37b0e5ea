"""Who may read an incident report, as the kernel decides it."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from airlock.host.mounts.calls import acting_as
from airlock.host.operations import incident, quarantine
from tests.unit.approvals.helpers import ALICE, BOB, Box, ask, use_folder


@pytest.fixture
def box(monkeypatch):
    folder = Path(tempfile.mkdtemp())  # pytest's own is closed to other users
    folder.chmod(0o755)
    use_folder(monkeypatch, folder)
    box = Box(uid=ALICE)
    quarantine.impose(box.store, quarantine.new_record("a test", "root"))
    yield box
    shutil.rmtree(folder)


def opens(path, uid, flags=os.O_RDONLY):
    with acting_as(uid, uid):
        try:
            os.close(os.open(path, flags))
        except PermissionError:
            return False
    return True


def no_acls(*_):
    raise OSError(errno.EOPNOTSUPP, "Operation not supported")


@pytest.mark.parametrize("has_acls", [True, False])
def test_only_the_owner_can_read_the_report_and_not_write_it(box, monkeypatch, has_acls):
    if not has_acls:
        monkeypatch.setattr(os, "setxattr", no_acls)
    incident.write_report(box.store, box.store.quarantine(), [])
    path = incident.report_path(box.store, box.store.quarantine())
    assert (opens(path, ALICE), opens(path, ALICE, os.O_WRONLY), opens(path, BOB)) == (True, False, False)


def test_a_report_of_an_earlier_release_is_readable_once_status_names_it(box):
    path = incident.report_path(box.store, box.store.quarantine())
    incident.files.write(path, "from before")
    assert not opens(path, ALICE)
    assert opens(ask("status", "box", uid=ALICE)["incident_report"], ALICE)
