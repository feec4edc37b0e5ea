"""Credentials with a `from_command`, through plays, commands and the watchdog's jobs. Only the programs are made up."""

import asyncio
import fcntl
import json
import time
from dataclasses import replace

import pytest

from airlock.host import files
from airlock.host.backends.interface import Power
from airlock.host.journal import Reader
from airlock.host.layout import SandboxPaths
from airlock.host.operations import credential_command, doctor, renewal
from airlock.host.operations.credential_command import Ran
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state.renewals import MOST_FORMER, Key, Renewal, Source
from airlock.watchdog import jobs
from airlock.watchdog.config import ConfigCache
from tests.unit.approvals.helpers import ask, run
from tests.unit.host.test_command_output import jwt
from tests.unit.policy.helpers import INTERCEPT, NO_HOST
from tests.unit.templates import helpers
from tests.unit.templates.helpers import ALICE, BOB, template, uid


def guard(*argv, **more):
    credential = {"name": "gcp", "from_env": "TOKEN", "hosts": ["a.example"], "from_command": list(argv or ["mint"])}
    return {"l7": INTERCEPT, "credentials": [credential | more]}


def box(settings=None, **keys):
    network = {"allow": ["a.example", "b.example"]}
    return {"name": "box", "image": "debian", "overrides": {"network": network}, "guard": settings or guard(), **keys}


class Host(helpers.Host):
    """A job runs at once, where systemd would start it. A program prints its name, its user and a count."""

    def __init__(self, monkeypatch, folder):
        super().__init__(monkeypatch, folder)
        self.box = SandboxPaths("box")
        self.ran, self.answer, self.meanwhile, self.ahead, clock = [], None, lambda: None, 0, time.time
        monkeypatch.setattr(time, "time", lambda: clock() + self.ahead)
        monkeypatch.setattr(time, "sleep", lambda _: None)
        monkeypatch.setattr(credential_command, "run", self._run)
        monkeypatch.setattr(renewal, "_launch", self._launch)
        monkeypatch.setattr(jobs, "systemd", self._systemd)

    def declares(self, *sandboxes):
        outcome = self.offer(sandboxes=sandboxes or [box()])["box"]
        assert not outcome.error
        return outcome

    def after(self, seconds):
        """How many commands the watchdog then has run."""
        self.ahead, before = self.ahead + seconds, len(self.ran)
        asyncio.run(jobs.start_due_jobs(ConfigCache(self.box)))
        return len(self.ran) - before

    def secret(self, name="box"):
        config = asyncio.run(ConfigCache(SandboxPaths(name)).get())
        return config.vault.for_guard(config.revision, NO_HOST, "", config.renewed).secrets["gcp"]

    def reasons(self):
        return [record["reason"] for record in Reader(self.box.journal).read()]

    def _run(self, argv, record):
        with files.locked(SandboxPaths(record.sandbox.name).lock, fcntl.LOCK_EX | fcntl.LOCK_NB):  # nobody holds it
            self.ran.append((argv[0], self.backend.power(record.sandbox.name)))
        self.meanwhile()
        return self.answer or Ran(f"{argv[0]}-{record.owner.name}-{len(self.ran)}\n".encode(), b"", "")

    def _launch(self, sandbox, names):
        for name in names:
            renewal.renew(Instance(SandboxPaths(sandbox)), name, is_awaited=True)

    async def _systemd(self, *argv):
        self.succeeds(*argv[argv.index("host") :])

    def _lease_status(self, paths):
        return replace(super()._lease_status(paths), renewed=time.time())


@pytest.fixture
def host(monkeypatch, tmp_path):
    return Host(monkeypatch, tmp_path)


def test_the_plan_shows_the_command_and_a_renewal_changes_nothing(host):
    lines = host.declares(box(guard("mint", "a b\x1b", renew="30m"))).lines
    assert any(line.startswith('+ gains command: ["mint", "a b\\u001b"] runs on the host') for line in lines)
    first, journal = host.secret(), host.reasons()
    assert first.value == f"mint-{ALICE}-1"
    assert (host.after(1700), host.after(101)) == (0, 1)
    assert host.secret() == replace(first, value=f"mint-{ALICE}-2", former=(first.value,))
    assert not host.declares(box(guard("mint", "a b\x1b", renew="30m"))).changed
    assert (host.reasons(), len(host.ran)) == (journal, 2)


def test_it_runs_before_the_guest_starts_and_not_while_that_is_stopped_or_quarantined(host):
    host.declares()
    host.succeeds("stop", "box")
    assert host.after(3600) == 0
    host.succeeds("start", "box")
    assert host.ran[1:] == [("mint", Power.STOPPED)]
    host.succeeds("quarantine", "box")
    assert host.after(3600) == 0
    host.succeeds("release", "box")
    assert host.ran[2:] == [("mint", Power.FROZEN)]
    host.backend.stop("box")  # from within
    assert host.after(3600) == 0


def test_it_runs_at_boot_before_the_guest_starts(host, monkeypatch):
    host.declares()
    Instance(host.box).stop()
    monkeypatch.setattr(renewal, "begin", lambda store: True)  # whose job would run at once here, under the lock
    host.succeeds("host", "boot")
    assert (host.ran[1:], host.backend.power("box")) == ([("mint", Power.STOPPED)], Power.RUNNING)


@pytest.mark.parametrize("changed", [box(guard("other")), box(owner=BOB)])
def test_the_key_of_another_command_or_owner_is_only_hidden(host, changed):
    host.declares()
    old, host.answer = host.secret().value, Ran(b"", b"", "failed")
    assert "get 503" in host.declares(changed).warning
    assert (host.secret().value, host.secret().former) == ("", (old,))


def test_a_changed_command_has_run_when_the_play_ends_and_a_dropped_one_leaves_no_key(host):
    host.declares()
    host.declares(box(guard("other")))
    assert host.secret().value == f"other-{ALICE}-2"
    host.declares(box({"l7": INTERCEPT}))
    assert not [path for path in host.box.state.iterdir() if f"-{ALICE}-".encode() in path.read_bytes()]


def test_the_command_of_a_refused_declaration_is_never_run(host):
    host.declares()
    refused = guard("other")
    refused["credentials"].append({"name": "more", "from_env": "NOT_GIVEN", "hosts": ["a.example"]})
    assert "NOT_GIVEN" in host.offer(sandboxes=[box(refused)])["box"].error
    assert host.after(3600) == 0
    assert host.reaches("box") == ["b.example"]


def test_a_refused_declaration_leaves_a_command_that_it_keeps(host):
    host.declares()
    refused = guard()
    refused["credentials"].append({"name": "more", "from_env": "NOT_GIVEN", "hosts": ["b.example"]})
    assert "NOT_GIVEN" in host.offer(sandboxes=[box(refused)])["box"].error
    assert host.after(3600) == 1 and "a.example" in host.reaches("box")


def test_a_root_owner_is_refused_before_anything_is_stored(host, monkeypatch):
    monkeypatch.setattr(Owner, "named", lambda name: Owner(name, "/root", 999, 999))
    assert "never as root; set owner" in host.offer(sandboxes=[box(owner="root")])["box"].error
    assert not host.box.exists() and not host.ran


def test_a_failure_is_named_and_journalled_once_and_the_last_key_serves_until_it_expires(host):
    token = jwt(json.dumps({"exp": time.time() + 200}))
    host.answer = Ran(token.encode(), b"", "")
    host.declares()
    host.answer = Ran(
        b"half-a-secret", f"\x1b[2Jlog in again {token} half-a-secret {{{{ x }}}}".encode(), "hung; try it"
    )
    assert (host.after(90), host.after(11), host.after(4), host.after(2)) == (0, 1, 0, 1)
    (told,) = ask("status", "box")["credentials"]
    assert told.startswith('gcp is not renewed, and its last key is still in use: "mint" hung; try it.')
    assert "\\x1b[2Jlog in again *** *** (( x ))" in told and told in host.succeeds("status", "box")
    assert "a credential is not renewed" in host.succeeds("list")
    assert [each.verdict for each in doctor.findings() if told in each.detail] == ["warn"]
    assert host.secret().value == token
    host.after(100)
    assert (host.secret().value, host.secret().former) == ("", (token,))
    assert "get 503" in host.succeeds("start", "box")
    host.answer = None
    assert host.after(300) == 1 and ask("status", "box")["credentials"] == []
    assert [each for each in host.reasons() if "renewal" in each] == ["renewal_failed", "renewal_resumed"]
    assert "log in again" not in "".join(path.read_text() for path in host.box.journal.glob("*.jsonl"))


def test_the_watchdog_drops_a_key_at_its_expiry_though_no_file_changes(host):
    host.answer = Ran(jwt(json.dumps({"exp": time.time() + 200})).encode(), b"", "")
    host.declares()
    cache = ConfigCache(host.box)
    assert asyncio.run(cache.get()).renewed["gcp"].value
    host.ahead = 201
    assert not asyncio.run(cache.get()).renewed["gcp"].value


def test_a_job_that_outlasts_its_sandbox_stores_nothing(host):
    host.declares()
    host.meanwhile = lambda: host.succeeds("rm", "box")
    assert host.after(3600) == 1 and not host.box.state.exists()


def test_each_user_of_a_template_runs_it_as_themselves_before_they_enter(host):
    assert not host.offer(template(guard=guard()))["template shell"].error
    seen = []
    host.while_entered = lambda paths: seen.append(host.secret(paths.name).value)
    host.runs("shell", user=ALICE), host.runs("shell", user=BOB)
    assert seen == [f"mint-{ALICE}-1", f"mint-{BOB}-2"]


def test_an_owner_cannot_ask_for_a_job(host):
    host.declares()
    assert run("host", "renew", "box", "gcp", uid=uid(ALICE)).exit_code and len(host.ran) == 1


def test_pauses_grow_and_former_keys_are_bounded():
    last, pauses = Renewal(Source(("mint",), "", Owner("a", "/", 1, 1))), []
    for number in range(50):
        last = last.succeeded(Key(f"key-{number // 2}"), 1)
    assert last.secret(1).former == tuple(f"key-{number}" for number in range(23, 23 - MOST_FORMER, -1))
    for _ in range(8):
        last = last.failed("failed", "", 1)
        pauses.append(last.due(3600) - 1)
    assert pauses == [5, 10, 20, 40, 80, 160, 300, 300]
