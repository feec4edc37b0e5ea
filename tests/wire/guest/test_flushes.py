"""What a guest's scripts do only once is on disk before anything says that it is done."""

import pytest

from airlock.host.guest.configuration import configure
from airlock.host.guest.shell import GuestError
from airlock.library.profile import Registry
from tests.wire.guest.helpers import settings
from tests.wire.guest.test_home_files_on_busybox import send


@pytest.fixture
def guest(alpine):
    """Its `sync` ends the script, as a power cut would, if its last word matches /cut."""
    alpine.write(
        "/usr/local/bin/sync", "#!/bin/sh\nfor last; do :; done\ncase $last in $(cat /cut)) kill $PPID ;; esac\n"
    )
    alpine.sh("chmod +x /usr/local/bin/sync")
    return alpine


@pytest.mark.parametrize(
    ("flushed", "done"), [("/etc", "/etc/airlock/applied/trust"), ("*.npmrc*", "/home/agent/.npmrc")]
)
def test_a_step_does_not_look_done_before_its_flush(guest, flushed, done):
    wanted = settings(registries={"npm": Registry(("https://npm.test",))})
    guest.write("/cut", flushed)
    with pytest.raises(GuestError):
        configure(guest.shell, wanted)
    guest.sh(f"[ ! -e {done} ] && echo nothing >/cut")
    configure(guest.shell, wanted)
    guest.sh(f"[ -s {done} ]")


def test_a_change_that_was_cut_short_is_undone_by_going_back(guest):
    old, new = (settings(registries={"apk": Registry((f"https://{name}.test",))}) for name in ("old", "new"))
    guest.write("/etc/apk/repositories", "https://cdn.test/v3.22/main\n")
    guest.write("/cut", "nothing")
    configure(guest.shell, old)
    guest.write("/cut", "/etc")
    with pytest.raises(GuestError):
        configure(guest.shell, new)
    assert guest.sh("echo nothing >/cut; cat /etc/apk/repositories") == "https://new.test/v3.22/main\n"
    configure(guest.shell, old)
    assert guest.sh("cat /etc/apk/repositories") == "https://old.test/v3.22/main\n"


def test_a_home_file_gets_its_name_only_after_its_flush(guest):
    guest.write("/cut", "*")
    with pytest.raises(AssertionError):
        send(guest, a="1")
    guest.sh("[ ! -e '/root/a folder' ] && echo nothing >/cut")
    assert send(guest, a="1") == ["copied a"]
