"""What an agent is told of its sandbox, as it is written into a guest."""

from dataclasses import replace

import pytest

from airlock.host.guest.configuration import configure
from airlock.library.policy import AllowRule, Grant
from tests.unit.policy.helpers import revision
from tests.wire.guest.helpers import settings

TOLD = "grep -RlF {} /etc /AGENTS.md 2>/dev/null | grep -v ^/etc/airlock/ || true"


def allowing(host, agent):
    return settings(revision(allow=[host], agent=agent), agent=agent)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "pi"])
def test_the_agents_own_file_follows_the_policy(alpine, agent):
    configure(alpine.shell, allowing("first.example", agent))
    [file] = alpine.sh(TOLD.format("first.example")).split()
    configure(alpine.shell, allowing("second.example", agent))
    assert [alpine.sh(TOLD.format(host)).split() for host in ("first.example", "second.example")] == [[], [file]]


def test_a_file_or_command_of_the_images_own_is_left_alone(alpine):
    own = ("/AGENTS.md", "/usr/local/bin/airlock")
    for path in own:
        alpine.write(path, "the image's\n")
    configure(alpine.shell, allowing("first.example", "pi"))
    assert alpine.sh(f"cat {' '.join(own)}") == "the image's\n" * 2


def test_a_guest_is_written_to_for_a_change_of_policy_and_not_for_a_grant():
    first = allowing("first.example", "claude")
    granted = replace(first.revision, grants=(Grant("1", (AllowRule("second.example", (443,)),), "ann"),))
    assert replace(first, revision=granted).digest == first.digest != allowing("second.example", "claude").digest
    assert allowing("first.example", "").digest == allowing("second.example", "").digest
