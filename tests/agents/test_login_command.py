"""`airlock login` for a sandbox of the inventory, as its owner types it. The tests follow one another."""

import json
import secrets

import pytest

from tests.integration.leaks import Search
from tests.lab.driver import eventually
from tests.lab.refusals import denial_page, is_refused
from tests.lab.software import AGENT_PACKAGES
from tests.lab.terminal import Terminal

ANN, BOB, NAME = "login-ann", "login-bob", "logs-in"
TOKENS = "~/.claude/.credentials.json"
FOLDERS = f"/var/lib/airlock/logins/sandbox.{NAME}.*"
SLOW = 300

pytestmark = pytest.mark.timeout(1800)


def play(lab, **keys):
    sandbox = {"name": NAME, "image": "lab/debian", "agent": "claude", "agent_auth": "login", "owner": ANN}
    return lab.play({"sandbox_instances": [sandbox | {"overrides": {"packages": AGENT_PACKAGES}} | keys]}, "--diff")


@pytest.fixture(scope="module")
def account(lab):
    lab.command("add", "logins")
    lab.host(f"useradd -m {ANN} && useradd -m {BOB}")
    yield f"user{secrets.token_hex(4)}"  # The world is shared.
    lab.host(f"airlock rm {NAME}; userdel -rf {ANN}; userdel -rf {BOB}", check=False)


def paste_code(terminal, account):
    terminal.expect("Paste code here", SLOW)
    terminal.enter(f"{account}.{secrets.token_hex(4)}#state")


def redeem(lab):
    grant = {"grant_type": "authorization_code", "code": f"stranger.{secrets.token_hex(4)}", "code_verifier": "v"}
    return lab.guest(NAME, "curl -sS https://platform.claude.com/v1/oauth/token --json @-", stdin=json.dumps(grant))


def turn(lab):
    return lab.guest(NAME, "claude --allowedTools Bash --print 'RUN[expr 6000 + 42]'", check=False).output


def stored(lab):
    return lab.host(f"find {FOLDERS} -type f -printf '%f '").stdout.split()


def test_the_token_that_a_tunnelled_login_left_is_deleted(lab, account):
    assert "will hold its own token" in play(lab, guard={"model_endpoint": {"host": "api.model.test"}}).output
    lab.guest(NAME, f"mkdir -p ~/.claude && echo real > {TOKENS}")
    assert "stays on the host" in play(lab).output
    assert lab.guest(NAME, f"test -e {TOKENS} || echo gone").stdout == "gone\n"
    assert f"not logged in; `airlock login {NAME}`" in lab.host(f"airlock status {NAME}").stdout
    assert is_refused(redeem(lab), denial_page("login_required"))


@pytest.mark.parametrize("ending", ["Ctrl-C", "a closed terminal"])
def test_a_login_that_is_given_up_closes_its_window(lab, account, ending):
    with Terminal(lab, ANN) as terminal:
        terminal.enter(f"airlock login {NAME}")
        terminal.expect("Paste code here", SLOW)
        assert stored(lab) == [f"{NAME}.pending.json"]
        if ending == "Ctrl-C":
            terminal.type("\x03")
            assert terminal.status() != 0
    eventually(lambda: not stored(lab))
    assert is_refused(redeem(lab), denial_page("login_required"))


def test_the_owner_logs_in_and_nobody_else_can_read_the_tokens(lab, account):
    search = Search(lab, NAME)
    with search.watching_processes(), Terminal(lab, ANN) as terminal:
        terminal.enter(f"airlock login {NAME}")
        paste_code(terminal, account)
        assert f"{account}@lab.test" in terminal.expect("Is that your account?", SLOW)
        terminal.enter("y")
        assert terminal.status() == 0
    assert "6042" in turn(lab)
    assert f"{account}@lab.test" in lab.guest(NAME, "claude auth status").stdout  # It has read its profile anew.
    assert f"logged in as {account}@lab.test" in lab.host(f"airlock status {NAME}").stdout
    assert "Permission denied" in lab.host(f"runuser -u {ANN} -- cat {FOLDERS}/login.json", check=False).output
    assert lab.host(f"ls -A /run/airlock/{NAME}/login").stdout == ""
    again = play(lab)
    assert again.recap["changed"] == 0
    search.add(*lab.world(f"curl -sSf http://127.0.0.1:8070/lab/{account} --data {{}}").json()["issued"])
    search.text("output", terminal.text + again.output + lab.host("airlock report").output)
    search.at_rest()
    assert search.found == set()
    assert lab.host(f"airlock probe {NAME} && airlock doctor").ok


def test_a_login_that_is_killed_closes_its_window_by_itself(lab, account):
    with Terminal(lab, ANN) as terminal:
        terminal.enter(f"airlock login {NAME}")
        terminal.expect("Paste code here", SLOW)
        holder = f"find /proc/[0-9]*/fd -lname /run/airlock/.{NAME}.login.lock 2>/dev/null | cut -d/ -f3"
        lab.host(f"kill -KILL $({holder})")
        assert terminal.status() != 0
    eventually(lambda: stored(lab) == ["login.json"])
    assert "6042" in turn(lab)


def test_a_damaged_login_cuts_nothing_and_a_new_one_mends_it(lab, account):
    lab.host(f"truncate -s 9 {FOLDERS}/login.json")
    status = lab.host(f"airlock status {NAME} --json").json()
    assert (status["state"], status["login"]) == ("open", "damaged")
    with Terminal(lab, ANN) as terminal:
        terminal.enter(f"airlock login {NAME} --account {account}@lab.test")
        paste_code(terminal, account)
        assert terminal.status() == 0
    assert "6042" in turn(lab)


def test_a_new_owner_inherits_no_login(lab, account):
    tokens = lab.guest(NAME, f"cat {TOKENS}").stdout
    play(lab, owner=BOB)
    assert stored(lab) == [] and lab.guest(NAME, f"test -e {TOKENS} || echo gone").stdout == "gone\n"
    lab.guest(NAME, f"cat > {TOKENS}", stdin=tokens)
    assert "6042" not in turn(lab) and "login_required" in lab.host(f"airlock logs {NAME}").stdout
    lab.host(f"airlock rm {NAME}")
    assert lab.host("ls /var/lib/airlock/logins").stdout.count(NAME) == 0
