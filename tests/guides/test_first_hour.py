"""docs/guides/first-hour.md, and then the README's session, as a user with sudo."""

import pytest

from tests.guides.people import KEY, LAB_VARIABLES, STAND_INS, accounts, as_user, give_clone, give_project, shells
from tests.lab.page import blocks
from tests.lab.reader import LONG, Reader

pytestmark = pytest.mark.timeout(LONG)


@pytest.fixture(scope="module")
def alice(lab):
    with accounts(lab, alice="sudo"), shells(lab, "alice") as (shell,):
        give_clone(lab, "alice", {"localhost": LAB_VARIABLES})
        give_project(lab, "alice", "src/app")
        yield shell


@pytest.fixture(scope="module")
def guide(alice):
    return Reader(blocks("docs/guides/first-hour.md"), {"$": alice}, STAND_INS)


def changes(lab):
    return as_user(lab, "alice", "git -C src/app status --short").stdout


def test_it_installs(guide):
    guide.follow("Install")


def test_the_agent_works_on_a_copy_and_outlives_the_terminal(guide, lab):
    guide.follow("Start the agent")
    assert changes(lab) == ""
    assert lab.guest("claude-app", "test -e app.py && test ! -e .env && pgrep claude").ok


def test_it_has_no_key_and_what_is_refused_does_not_arrive(guide, lab):
    with lab.watch() as seen, lab.log("nginx") as requests:
        guide.follow("See what the agent cannot do")
    ours = "\n".join(line for line in requests if line.startswith(f"{lab.address} "))
    assert "git-upload-pack" in ours and "git-receive-pack" not in ours
    assert "docs.python.org" not in seen.questions
    assert KEY not in lab.guest("claude-app", "env").stdout


def test_a_grant_opens_the_site(guide):
    guide.follow("Allow one more site")


def test_the_work_arrives(guide, lab):
    guide.follow("Take the work")
    assert changes(lab) == " M app.py\n"


def test_nothing_is_left_and_every_block_was_run(guide, lab):
    guide.follow("Finish")
    assert (lab.host("airlock list --json").json(), guide.unread) == ([], [])


def test_the_session_in_the_readme(alice, lab):
    """tests/host/test_install.py types its `sh` blocks."""
    as_user(lab, "alice", "git -C src/app restore app.py")
    session = [block for block in blocks("README.md") if block.language != "sh"]
    readme = Reader(session, {"$": alice}, STAND_INS)
    readme.follow("On your own host")
    assert (changes(lab), readme.unread) == (" M app.py\n", [])
