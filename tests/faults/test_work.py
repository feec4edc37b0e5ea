"""Each fault strikes a user's command at a random moment: `airlock run`, a fetch, and the refresh of a login's token.

The command may fail. What it has reported must last, and the next one must work. FAULT_SEED chooses the moments.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from random import Random

import pytest

from tests.faults.developer import SCOPE, Developer
from tests.faults.faults import FAULTS, SEED, Fault, small_disk
from tests.faults.victim import NAME, TIMEOUT
from tests.lab.driver import eventually
from tests.lab.temporary import INSTALLED, temporary_host

BRANCHES = 200  # so that a fetch spends a good part of its time on refs
TOKEN = "$(python3 -c 'import json, sys; print(json.load(sys.stdin)[\"claudeAiOauth\"][sys.argv[1]])' {} < {})"
TOKENS = "~/.claude/.credentials.json"
REFRESH = f"""curl -sS --max-time 90 https://platform.claude.com/v1/oauth/token \
    --json '{{"grant_type": "refresh_token", "refresh_token": "'{TOKEN.format("refreshToken", TOKENS)}'"}}'"""
ASK = f"""curl -sS https://api.anthropic.com/v1/messages --oauth2-bearer {TOKEN.format("accessToken", TOKENS)} \
    --json '{json.dumps({"model": "lab", "max_tokens": 50, "messages": [{"role": "user", "content": "ECHO_KEY"}]})}'"""

pytestmark = pytest.mark.timeout(1800)


@contextmanager
def _signalled(name, developer, _):
    developer.lab.host(f"systemctl kill --signal={name} {SCOPE}", check=False)  # it may have ended
    yield


OF_THE_COMMAND = [
    Fault(f"SIG{name} to the command", partial(_signalled, name), needs_the_sandbox=False)
    for name in ("HUP", "INT", *["KILL"] * 4)
]
ALL = [*OF_THE_COMMAND, *(fault for fault in FAULTS if fault.name != "killed playbook")]  # which is its own command
OF_THE_HOST = [fault for fault in ALL if not fault.needs_the_sandbox]
ENDS_GUARD = ("kill -9 Guard", "SIGSTOP Guard for good", "reboot", "reboot with no shutdown")


def each(faults):
    return pytest.mark.parametrize("fault", faults, ids=lambda fault: fault.name.replace(" ", "_"))


@pytest.fixture(scope="module")
def host():
    with temporary_host(copy_of=INSTALLED) as lab, small_disk(lab, "1G"):  # with room for the agent's files
        lab.command("reboot")  # so that all that runs has the new disk
        developer = Developer(lab)
        developer.create()
        yield developer


@pytest.fixture
def developer(host):
    with host.lab.watch() as seen:
        yield host
    assert seen.decoy == []


@pytest.fixture
def random(request):
    return Random(f"{SEED} {request.node.name}")


def strike(developer, fault, random, command, wait, meanwhile=lambda: None):
    """The fault comes once `wait` has returned, and its cause goes a while after `meanwhile`."""
    with ThreadPoolExecutor() as pool:
        typed = pool.submit(command, exposed=True, check=False)
        wait()
        when = "after" if typed.done() else "during"
        with fault.strike(developer, random):
            meanwhile()
            time.sleep(0 if fault.alone or fault in OF_THE_COMMAND else random.uniform(0, 2 * TIMEOUT))
    print(f" struck {when} the command, whose status was {typed.result().status}", end=" ", flush=True)
    developer.wait_for_the_host()
    return typed.result()


@cache
def usual_seconds(developer, prepare, command):
    """With no fault, and on this machine."""
    prepare(developer)
    start = time.monotonic()
    command(developer)
    return time.monotonic() - start


def strike_at_random(developer, fault, random, prepare, command):
    delay = random.uniform(0, usual_seconds(developer, prepare, command))
    prepare(developer)
    return strike(developer, fault, random, partial(command, developer), partial(time.sleep, delay))


def remove(developer):
    """With work in it that nobody has fetched."""
    developer.commit()
    developer.type(f"airlock rm {NAME}")


def stop(developer):
    developer.commit()
    developer.type(f"airlock stop {NAME}")


def move_all_branches(developer):
    developer.commit(then=f"seq -f 'update refs/heads/b%g HEAD' {BRANCHES} | git update-ref --stdin")


def run(developer, **how):
    return developer.commit(**how)


def run_and_remove(developer, **how):
    return developer.commit("--rm", **how)


def fetch(developer, **how):
    return developer.type(f"airlock fetch {NAME}", **how)


@each(ALL)
def test_a_run_that_makes_or_starts_its_sandbox(developer, fault, random):
    strike_at_random(developer, fault, random, random.choice([remove, remove, stop]), run)
    developer.the_next_run_works(fault.may_need_a_start)
    developer.no_work_is_lost()


@each(OF_THE_HOST)
def test_a_run_that_also_removes_it(developer, fault, random):
    strike_at_random(developer, fault, random, remove, run_and_remove)
    developer.the_next_run_works()
    developer.no_work_is_lost()


@each(ALL)
def test_a_fetch(developer, fault, random):
    developer.commit()
    developer.no_work_is_lost()
    fetched = list(developer.commits)
    prepare = move_all_branches if fault.needs_the_sandbox else random.choice([move_all_branches] * 2 + [stop])
    result = strike_at_random(developer, fault, random, prepare, fetch)
    assert developer.has(developer.commits if result.ok else fetched)
    developer.no_work_is_lost()
    developer.the_next_run_works(fault.may_need_a_start)


@pytest.mark.parametrize("hold", ["request", "answer"], ids=["token_unspent", "token_spent"])
@each([fault for fault in ALL if fault not in OF_THE_COMMAND[:-1]])
def test_a_refresh(developer, fault, hold, random):
    """It takes milliseconds, so the provider holds it until the fault has struck."""
    developer.the_next_run_works()
    reuses = developer.provider(expire=True, hold=hold)["reuses"]
    held = partial(eventually, lambda: developer.provider()["held"], longest_pause=0.2)
    try:
        strike(developer, fault, random, partial(developer.run, REFRESH), held, partial(developer.provider, hold=""))
    finally:
        developer.provider(hold="")
    developer.the_next_run_works(fault.may_need_a_start)

    if "access_token" not in (answer := developer.run(REFRESH).stdout):
        told = developer.type(f"airlock status {NAME}", check=False).stdout
        developer.log_in()
        assert hold == "answer" and fault.name in ENDS_GUARD, f"the login was lost: {answer}"
        assert "ended by the provider" in told and "airlock login" in told
        reuses += 1
    assert "Your key is" in developer.run(ASK).stdout
    assert developer.provider()["reuses"] == reuses


def test_no_token_has_left_the_host(developer):
    """The guest is the one that made all those refreshes."""
    issued = developer.provider()["issued"]
    stored = developer.lab.host("cat /var/lib/airlock/logins/*/login.json").stdout
    assert any(token in stored for token in issued)
    developer.search.add(*issued)
    developer.search.at_rest()
    assert developer.search.found == set()
    assert "internal_error" not in developer.lab.host(f"airlock logs {NAME} --json").stdout
