"""Settings that a sandbox can do without go only into plain folders of its home."""

import pytest

from airlock.host.guest.configuration import configure
from airlock.library.profile import Registry
from tests.unit.policy.helpers import revision
from tests.wire.guest.helpers import settings

TOPS = ".config .pki .codex"
WRITTEN = {".npmrc", ".pki/nssdb/pkcs11.txt", ".config/opencode/.npmrc", ".codex/config.toml"}


def written(guest, arrangement):
    guest.sh(f"mkdir -p /proc /workspace /home/agent; mount -t proc proc /proc; cd /home/agent; {arrangement}")
    registries = {"npm": Registry(("https://npm.test",))}
    for agent in ("opencode", "codex"):
        configure(guest.shell, settings(revision(agent=agent), agent=agent, registries=registries))
    assert guest.sh("ls -A /workspace") == ""
    return {path for path in WRITTEN if guest.sh(f"[ ! -e /home/agent/{path} ] || echo there")}


def test_a_plain_home_gets_them_all(alpine):
    assert written(alpine, "true") == WRITTEN


@pytest.mark.parametrize(
    "make",
    [
        "ln -s /workspace $top",
        "ln -s /nowhere $top",
        "touch $top",
        "mkdir $top; mount -o bind /workspace $top",
        "mkdir $top; mount -t tmpfs -o ro tmpfs $top",
    ],
)
def test_only_what_lies_behind_a_link_mount_or_file_is_left_out(alpine, make):
    assert written(alpine, f"for top in {TOPS}; do {make}; done") == {".npmrc"}


@pytest.mark.parametrize(
    "make", ["mount -o bind /workspace /home", "cd /; rmdir /home/agent; ln -s /workspace /home/agent"]
)
def test_a_home_that_lies_elsewhere_gets_none(alpine, make):
    assert written(alpine, make) == set()
