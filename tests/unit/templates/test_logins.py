"""`airlock login` and `logout`, over the in-memory backend. A function stands in for the agent and its Guard."""

import asyncio
import fcntl
import json
import os
import pwd
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from airlock import login_file
from airlock.host import layout
from airlock.host.guest.shell import HOME, Shell
from airlock.host.journal import Reader
from airlock.host.layout import SandboxPaths
from airlock.host.network import units
from airlock.host.operations import sessions
from airlock.host.state import logins
from airlock.library.backend import Result
from airlock.protocol.login import CONFIRMED, FIELDS, Login, pending, placeholder
from airlock.watchdog import jobs
from airlock.watchdog.config import ConfigCache
from tests.unit.approvals.helpers import ask, run
from tests.unit.templates.helpers import ALICE, BOB, claude, template, uid

ANN, REAL = "ann@example.com", "the-real-token"
TOKENS, STATE = f"{HOME}/.claude/.credentials.json", f"{HOME}/.claude.json"
OFFERED = claude(agent_auth="login")


def listed(**keys):
    return {"name": "box", "image": "debian", "agent": "claude", "agent_auth": "login", "owner": ALICE} | keys


def granted(account=ANN, **more):
    answer = {name: placeholder(name) for name in FIELDS} | {"scope": "user", "account": {"email_address": account}}
    return Login(dict.fromkeys(FIELDS, REAL), answer=json.dumps(answer), received=1000.0, **more)


def given_to(name):
    """The folder that systemd would bind into its Guard."""
    lines = (units.DROP_INS / f"airlock-guard@{name}.service.d/sandbox.conf").read_text().splitlines()
    return next((Path(line.split("=")[1].split(":")[0]) for line in lines if line.startswith("BindPaths=")), None)


def journalled(name):
    reasons = (record["reason"] for record in Reader(SandboxPaths(name).journal).read())
    return [reason for reason in reasons if reason.startswith("log")]


def stored():
    return sorted(path.name for path in layout.logins().glob("*/*"))


@pytest.fixture
def host(host, monkeypatch):
    """`homes` has each guest's files, `guard_stores` what its login leaves, and `restarted` the Guards that were."""
    host.homes, host.guard_stores, host.restarted = defaultdict(dict), granted(), []
    other_steps, other_commands = Shell.run, host.backend.run

    def run_calls(shell, purpose, script, *calls, **options):
        for call in calls if "login" in purpose else ():
            if call[2] == "put":
                host.homes[shell.name][call[1]] = call[-1]
            elif call[2] == "rm":
                host.homes[shell.name].pop(call[1], None)
        return other_steps(shell, purpose, script, *calls, **options)

    def read(name, argv, **options):
        other_commands(name, argv, **options)
        return Result(0, host.homes[name].get(argv[-1], ""), "")

    def log_in(paths, request):
        assert request.argv[:3] == ("claude", "auth", "login")
        window = given_to(paths.name) / pending(paths.name)
        until = login_file.read(window).until
        assert time.time() < until <= time.time() + logins.WINDOW_SECONDS
        host.homes[paths.name][TOKENS] = "what the agent wrote"
        if isinstance(host.guard_stores, BaseException):
            raise host.guard_stores
        if host.guard_stores:
            login_file.write(window, replace(host.guard_stores, until=until))
        return 0

    monkeypatch.setattr(Shell, "run", run_calls)
    monkeypatch.setattr(host.backend, "run", read)
    monkeypatch.setattr(sessions, "run", log_in)
    monkeypatch.setattr(units, "systemctl", lambda verb, *more: host.restarted.extend(more * ("restart" in verb)) or "")
    return host


def log_in(host, name, user=ALICE):
    return host.succeeds("login", name, "--account", ANN, uid=uid(user))


def has_login(host, name):
    return placeholder("refresh_token") in host.homes[name].get(TOKENS, "")


def test_one_login_serves_all_of_a_users_sandboxes_from_a_template_and_no_other(host):
    host.offer(OFFERED, OFFERED | {"name": "second"})
    first, running, stopped = (host.runs("claude", "--name", name, "true") for name in ("first", "running", "stopped"))
    others = [host.runs("claude", "true", user=BOB), host.runs("second", "true")]
    host.homes[running][STATE] = '{"theme": "dark"}'
    host.succeeds("stop", stopped)
    assert f"Logged in as {ANN}" in log_in(host, "claude")
    assert (has_login(host, first), has_login(host, running), has_login(host, stopped)) == (True, True, False)
    assert json.loads(host.homes[running][STATE]).items() >= {"theme": "dark", "hasCompletedOnboarding": True}.items()
    host.succeeds("start", stopped)
    sharing = [first, running, stopped, host.runs("claude", folder="/src/new")]
    assert all(has_login(host, name) for name in sharing) and REAL not in str(host.homes)
    assert {given_to(name) for name in sharing} == {given_to(first)}
    assert login_file.read(given_to(first) / CONFIRMED) == granted() and stored() == [CONFIRMED]
    assert not any(has_login(host, name) or given_to(name) == given_to(first) for name in others)
    assert [ask("status", name)["account"] for name in (first, *others)] == [ANN, "", ""]
    assert (journalled(stopped), journalled(others[0])) == (["logged_in"], [])
    assert layout.logins().stat().st_mode & 0o777 == 0o700

    for verb in (("login", first, "--account", ANN), ("logout", first)):
        assert "you have no sandbox or template" in run(*verb, uid=uid(BOB)).output
    host.succeeds("logout", "claude", uid=uid(BOB))
    assert stored() == [CONFIRMED]

    host.succeeds("logout", running, uid=uid(ALICE))
    assert stored() == [] and not any(TOKENS in host.homes[name] for name in sharing)
    assert journalled(stopped) == ["logged_in", "logged_out"]


UNCONFIRMED = [
    (granted("stranger@example.com"), "as stranger@example.com was not confirmed"),
    (granted("\x1b[2K\u0430nn@example.com"), "as %1B%5B2K%D0%B0nn@example.com was not confirmed"),
    (granted(None), "does not say whose"),
    (granted("a" * 300), "does not say whose"),
    (None, "ended with no login"),
    (KeyboardInterrupt(), "Aborted"),
]


def test_a_login_that_is_not_confirmed_leaves_the_one_before_and_no_window(host):
    host.offer(sandboxes=[listed()])
    log_in(host, "box")
    for host.guard_stores, message in UNCONFIRMED:
        result = run("login", "box", "--account", ANN, uid=uid(ALICE))
        assert result.exit_code == 1 and message in result.output
        assert stored() == [CONFIRMED] and login_file.read(given_to("box") / CONFIRMED) == granted()
        assert has_login(host, "box")
    assert journalled("box") == ["login_begun", "logged_in", *["login_begun", "login_discarded"] * len(UNCONFIRMED)]


def test_an_account_is_given_as_it_is_written_or_as_it_is_shown(host):
    host.offer(sandboxes=[listed()])
    host.guard_stores = granted("o'neil@example.com")
    for given, status in (("O'Neil@example.com", 0), ("o%27neil@example.com", 0), ("oneil@example.com", 1)):
        assert run("login", "box", "--account", given).exit_code == status


def test_run_leads_into_the_login_in_a_terminal_and_elsewhere_says_what_to_type(host, monkeypatch):
    host.offer(OFFERED)
    assert "type `airlock run claude` in a terminal" in host.refuses("claude")
    assert "`airlock run claude`" in run("login", "claude", uid=uid(ALICE)).output
    assert "`airlock login claude` logs in" in host.attempt("claude", "true").stderr
    assert "use a terminal, or give --account" in run("login", "claude", uid=uid(ALICE)).output
    monkeypatch.setattr(sessions, "has_terminal", lambda: True)
    answers = [False, True]
    monkeypatch.setattr("click.confirm", lambda _: answers.pop(0))
    declined = host.attempt("claude")
    assert (declined.exit_code, len(host.entered), stored()) == (125, 1, []) and ANN in declined.stdout
    assert has_login(host, host.runs("claude")) and host.runs("claude") and not answers


def test_a_templates_login_outlasts_its_sandboxes_but_not_its_use(host):
    host.offer(OFFERED)
    log_in(host, name := host.runs("claude", "true"))
    (folder,) = logins.folders()
    host.succeeds("rm", name)
    assert has_login(host, host.runs("claude", "--rm", "--name", "brief")) and stored() == [CONFIRMED]
    for changed in (OFFERED | {"users": [BOB]}, OFFERED | {"agent": "codex"}, claude(), template()):
        host.offer(changed)
        assert not logins.folders()
        folder.keep(granted())
    host.offer(OFFERED)
    orphan = host.runs("claude")
    host.offer()
    assert ask("status", orphan)["account"] == ANN
    host.succeeds("rm", orphan)
    assert not logins.folders()


@pytest.mark.parametrize(
    "change", [{"owner": BOB}, {"agent": "codex"}, {"agent_auth": "token", "secrets": {"CLAUDE_CODE_OAUTH_TOKEN": "t"}}]
)
def test_another_owner_or_agent_inherits_nothing_and_guard_is_restarted(host, change):
    host.offer(sandboxes=[listed()])
    log_in(host, "box")
    before = given_to("box")
    host.restarted.clear()
    assert not host.offer(sandboxes=[listed()])["box"].changed and not host.restarted
    assert not host.offer(sandboxes=[listed(**change)])["box"].error
    assert given_to("box") != before and not before.exists() and stored() == []
    assert host.restarted == ["airlock-guard@box.service"]
    assert "agent" in change or not has_login(host, "box")
    host.offer(sandboxes=[listed(state="absent")])
    assert not logins.folders()


def test_the_token_of_a_tunnelled_login_is_deleted_and_a_refresh_changes_nothing(host):
    host.offer(sandboxes=[listed(guard={"model_endpoint": {"host": "gateway.example"}})])
    assert "logs in through a tunnel" in run("login", "box", "--account", ANN).output
    host.homes["box"] = {TOKENS: REAL, STATE: "{}"}
    assert "bring the agent's login files up to date" in host.offer(sandboxes=[listed()])["box"].lines
    assert host.homes["box"] == {STATE: "{}"}
    log_in(host, "box")
    login_file.write(given_to("box") / CONFIRMED, replace(granted(), received=2000.0))
    assert not host.offer(sandboxes=[listed()])["box"].changed


def test_a_restored_snapshot_keeps_nothing_of_another_login(host):
    host.offer(sandboxes=[listed()])
    log_in(host, "box")
    host.succeeds("snapshot", "create", "box", "old")
    for found, kept in (
        ({"apiKey": REAL}, []),
        ({"claudeAiOauth": {"a": placeholder("id_token"), "b": REAL}, "mcpOAuth": {}}, ["mcpOAuth"]),
        ([placeholder("id_token"), REAL], []),
    ):
        host.homes["box"][TOKENS] = json.dumps(found)
        host.succeeds("snapshot", "restore", "box", "old")
        assert has_login(host, "box") and REAL not in host.homes["box"][TOKENS]
        assert list(json.loads(host.homes["box"][TOKENS])) == ["claudeAiOauth", *kept]


SPOILED = {
    "cut short": (lambda path: path.write_text("{"), "damaged"),
    "a link": (lambda path: path.symlink_to(layout.settings()), "damaged"),
    "a pipe": (os.mkfifo, "damaged"),
    "a folder": (lambda path: (path / "inner").mkdir(parents=True), "damaged"),
    "an absurd time": (lambda path: login_file.write(path, replace(granted(), received=1e308)), "damaged"),
    "ended": (lambda path: login_file.write(path, granted(ended=True)), f"ended by the provider for {ANN}"),
    "missing": (lambda path: None, "not logged in"),
}


def test_status_names_a_login_that_is_of_no_use_and_a_new_one_mends_it(host):
    host.offer(sandboxes=[listed()])
    path, settings = given_to("box") / CONFIRMED, layout.settings().read_bytes()
    for way, (spoil, words) in SPOILED.items():
        path.unlink(missing_ok=True)
        spoil(path)
        shown = host.succeeds("status", "box")
        assert f"{words}; `airlock login box` logs in" in shown and shown.split()[2:4] == ["State", "open"], way
        log_in(host, "box")
        assert login_file.read(path).tokens == granted().tokens, way
    assert f"logged in as {ANN}" in host.succeeds("status", "box") and layout.settings().read_bytes() == settings


def test_the_window_of_a_removed_sandbox_goes_with_it(host):
    host.offer(OFFERED)
    names = [host.runs("claude", "--name", name, "true") for name in ("stays", "goes")]
    for name in names:
        login_file.write(given_to(name) / pending(name), granted(until=time.time() + 60))
    host.succeeds("rm", "goes")
    assert stored() == [pending("stays")]


def test_the_watchdog_ends_a_login_whose_command_was_killed(host, monkeypatch):
    async def systemd(*argv):
        started.append(argv[argv.index("host") :])

    monkeypatch.setattr(jobs, "systemd", systemd)
    host.offer(sandboxes=[listed()])
    log_in(host, "box")
    started, paths, ending = [], SandboxPaths("box"), ("host", "end-login", "box")
    asyncio.run(jobs.start_due_jobs(ConfigCache(paths)))
    login_file.write(given_to("box") / pending("box"), granted("other@example.com", until=time.time() + 60))
    del host.homes["box"][TOKENS]
    with logins.only_login(paths):
        assert "is under way" in run("login", "box", "--account", ANN).output
        asyncio.run(jobs.start_due_jobs(ConfigCache(paths)))
        host.succeeds(*ending)
        assert not started and stored() == [pending("box"), CONFIRMED]
    asyncio.run(jobs.start_due_jobs(ConfigCache(paths)))
    assert started == [ending]
    for _ in range(2):
        host.succeeds(*ending)
    assert stored() == [CONFIRMED] and has_login(host, "box") and ask("status", "box")["account"] == ANN
    assert journalled("box") == ["login_begun", "logged_in", "login_discarded"]


def test_a_new_account_with_a_deleted_ones_id_inherits_no_login(host, monkeypatch):
    host.offer(OFFERED)
    log_in(host, name := host.runs("claude", "true"))
    host.succeeds("rm", name)
    heir, by_name, by_id = pwd.struct_passwd(("heir", *pwd.getpwnam(ALICE)[1:])), pwd.getpwnam, pwd.getpwuid
    monkeypatch.setattr(pwd, "getpwnam", lambda name: heir if name == "heir" else by_name(name))
    monkeypatch.setattr(pwd, "getpwuid", lambda number: heir if number == heir.pw_uid else by_id(number))
    assert "you are not logged in" in host.refuses("claude")
    assert ask("status", host.runs("claude", "--name", "new", "true"))["login"] == "not logged in"
    host.offer(OFFERED)
    assert stored() == []


def plant_deep_folder(path):
    """Deeper than Python may recurse."""
    subprocess.run(["mkdir", "-p", str(path) + "/d" * sys.getrecursionlimit()], check=True)


@pytest.mark.parametrize("name", [".draft", CONFIRMED, pending("box"), pending("gone")])
def test_nothing_that_a_guard_makes_in_the_folder_stops_a_login_a_play_or_a_removal(host, name, request):
    request.addfinalizer(partial(subprocess.run, ["rm", "-rf", layout.logins()], check=True))  # pytest could not
    host.offer(sandboxes=[listed()])
    plant_deep_folder(given_to("box") / name)
    assert not host.offer(sandboxes=[listed()])["box"].error
    log_in(host, "box")
    plant_deep_folder(given_to("box") / "more")
    host.succeeds("rm", "box")
    assert not logins.folders()


def test_the_agent_forgets_the_account_before_and_its_file_never_swells(host):
    host.offer(sandboxes=[listed()])
    own = {"projects": {"/src": {}, "/workspace": {"allowedTools": []}}, "deep": json.loads("[" * 300 + "]" * 300)}
    host.homes["box"][STATE] = json.dumps(own | {"oauthAccount": {"emailAddress": "before@example.com"}})
    log_in(host, "box")
    state = json.loads(text := host.homes["box"][STATE])
    assert "oauthAccount" not in state and state["deep"] == own["deep"] and len(text) < 1000
    assert state["projects"]["/workspace"] == {"allowedTools": [], "hasTrustDialogAccepted": True}
    for unreadable in ("/* " * 300_000, "[" * 300_000, "[]"):  # the first would stall a search for comments
        host.homes["box"][STATE] = unreadable
        log_in(host, "box")
        assert host.homes["box"][STATE] == unreadable


def test_a_guard_that_keeps_the_lock_does_not_hang_root(host, monkeypatch):
    host.offer(sandboxes=[listed()])
    monkeypatch.setattr(logins, "_LOCK_SECONDS", 0)
    fcntl.flock(folder := os.open(given_to("box"), os.O_RDONLY), fcntl.LOCK_EX)
    assert "keeps this login locked" in run("logout", "box").output
    os.close(folder)
    host.succeeds("logout", "box")
