import contextlib
import subprocess

import pytest

from airlock.host.journal import EventType, HostEvent, JournalError
from tests.unit.journal.helpers import Site, denial


@pytest.fixture
def disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def fill(disk):
    with contextlib.suppress(OSError), (disk / "hog").open("ab", buffering=0) as hog:
        for _ in range(300):
            hog.write(bytes(4096))


def test_the_hosts_last_words_fit_and_the_guests_traffic_waits_for_room(disk):
    site = Site(disk)
    journal = site.filled()
    fill(disk)
    with pytest.raises(JournalError, match="No space left"):
        journal.try_append("guard", *[denial()] * 50)
    for _ in range(10):
        fill(disk)
        journal.append("watchdog", HostEvent(EventType.LEASE_CUT, "x" * 900))
    for call in (journal.check_head, lambda: journal.try_append("guard", denial())):
        with pytest.raises(JournalError, match="No space left"):
            call()
    assert (site.reasons(), site.faults()) == (["lease_cut"] * 10, [])

    (disk / "hog").unlink()
    assert journal.check_head() == ""
    journal.append("guard", denial())
    assert (len(site.records()), site.faults()) == (17, [])
