"""docs/guides/team-server.md. One lab host is the laptop and, through SSH, the server."""

import pytest

from tests.guides.people import (
    KEY,
    LAB_VARIABLES,
    STAND_INS,
    accounts,
    as_user,
    give_clone,
    give_project,
    reaches,
    shells,
)
from tests.lab.page import blocks
from tests.lab.reader import LONG, Reader

pytestmark = pytest.mark.timeout(LONG)

PROMPTS = ("ops@laptop$", "ops@build1$", "alice@build1$", "bob@build1$")
SSH = """
ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519 && cp .ssh/id_ed25519.pub .ssh/authorized_keys
printf 'Host build1\\n  HostName {address}\\n' > .ssh/config
"""


@pytest.fixture(scope="module")
def guide(lab):
    users = [prompt.partition("@")[0] for prompt in PROMPTS]
    with accounts(lab, ops="sudo", alice="developers", bob="developers"), shells(lab, *users) as terminals:
        give_clone(lab, "ops", {"build1": LAB_VARIABLES})
        as_user(lab, "ops", "mkdir .ssh" + SSH.format(address=lab.address))
        give_project(lab, "alice", "shop")
        yield Reader(blocks("docs/guides/team-server.md"), dict(zip(PROMPTS, terminals, strict=True)), STAND_INS)


def status(lab):
    return lab.host("airlock status claude-shop --json").json()


def test_it_installs_over_ssh_and_the_key_is_encrypted(guide, lab):
    guide.follow("Describe the server")
    assert lab.host(f"grep -rl {KEY} ~ops/airlock/inventory", check=False).status == 1


def test_a_developer_with_no_sudo_and_no_key_gets_work_done(guide, lab):
    guide.follow("A developer starts an agent")
    assert KEY not in as_user(lab, "alice", "env; airlock exec claude-shop -- env").stdout


def test_only_an_approval_opens_the_site(guide, lab):
    guide.follow("Approve a request")
    assert len(status(lab)["grants"]) == 1


def test_the_profile_takes_the_place_of_the_grant_with_no_restart(guide, lab):
    agent = lab.guest("claude-shop", "pgrep claude").stdout
    guide.follow("Allow it for everybody")
    assert reaches(lab, "claude-shop") and status(lab)["grants"] == []
    assert lab.guest("claude-shop", "pgrep claude").stdout == agent


def test_every_block_was_run(guide):
    guide.follow("Keep an eye on it")
    assert guide.unread == []
