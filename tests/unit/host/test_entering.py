"""What `exec` asks of a backend, and what it says when Airlock ends its command."""

import socket
import sys

import pytest

from airlock.host import backends, files
from airlock.host.apply import converge
from airlock.host.backends.interface import Drift
from airlock.host.backends.lima.backend import Lima
from airlock.host.operations import endings, entry, quarantine, sessions
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.terminal import holders, piped
from airlock.terminal.client import Client, Leaving, Left
from airlock.terminal.messages import Connection
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import NAME, FakeHost


@pytest.fixture
def host(monkeypatch, tmp_path):
    use_folder(monkeypatch, tmp_path)
    host = FakeHost(monkeypatch, tmp_path)
    host.bring_to("open")
    return host


@pytest.mark.parametrize(
    ("line", "launched"),
    [
        ("{} claude --version", "/home/agent claude --version"),
        ("{} git log -- file", "/home/agent git log -- file"),
        ("{} --cwd web ls --root", "/home/agent/web ls --root"),
        ("--cwd /etc --root {} -- ls -h", "/etc ls -h"),
        ("--root --cwd=web -- {} ls -- -h", "/root/web ls -- -h"),
        ("{} --cwd / ls", "/ ls"),
    ],
)
def test_options_before_the_command_are_airlocks_and_the_rest_its_own(host, monkeypatch, line, launched):
    commands = []
    monkeypatch.setattr(piped, "run", lambda command, *_: commands.append(command) or 0)
    host.succeeds(f"exec {line}")
    assert commands[0][commands[0].index(entry._script("launch")) + 1 :] == launched.split()


def test_a_users_variable_overrides_any_but_a_placeholder_or_a_canary(host):
    files.save(host.paths.secrets, Vault({"KEY": "real"}, {"KEY": "placeholder"}, {"BAIT": "canary"}))
    files.save(host.paths.entry, entry.Entry({"KEY": "placeholder", "BAIT": "canary", "TZ": "UTC"}, ""))
    host.backend.command = lambda name, argv, env, *_, **__: [f"{key}={value}" for key, value in env.items()]
    command, _ = entry.commands(host.paths, entry.Request(["true"], {"TZ": "Asia/Tokyo"}), terminal=False)
    assert {"TZ=Asia/Tokyo", "KEY=placeholder"} <= set(command)
    for name, complaint in (("KEY", "holds a placeholder"), ("BAIT", "holds a placeholder"), ("KEY=a", "only letters")):
        with pytest.raises(Failure, match=complaint):
            sessions.enter(host.paths, ["true"], {name: "mine"})


def restart_by_playbook(host):
    host.backend.drift = lambda machine: [Drift("security.nesting", "false", "true", needs_restart=True)]
    (outcome,) = converge.converge(converge.Request((host.store.record().sandbox,), "nobody", check=False))
    assert not outcome.error


def expire(host):
    host.store.amend(expires=1.0)
    host.succeeds("host expire {}")


@pytest.mark.parametrize(
    ("verb", "step", "cause"),
    [
        ("stop {}", None, "was stopped by root"),
        ("restart {}", None, "was restarted by root"),
        ("rm {}", None, "is being removed by root"),
        ("snapshot restore {} old", None, "is being restored to a snapshot by root"),
        ("host halt", None, "was stopped because this host is shutting down"),
        ("host expire {}", expire, "reached the end of its ttl"),
        ("host converge", restart_by_playbook, "was restarted by the playbook"),
    ],
)
def test_a_command_that_airlock_ends_says_why(host, monkeypatch, capfd, verb, step, cause):
    def interrupted(*_):
        step(host) if step else host.succeeds(verb)
        return 143

    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.setattr(sys, "argv", ["airlock", *verb.format(NAME).split()])
    monkeypatch.setattr(piped, "run", interrupted)
    assert sessions.enter(host.paths, ["sleep", "9"], {}) == 125
    assert capfd.readouterr().err == f"airlock: the command ended because {NAME} {cause}\n"


@pytest.mark.parametrize("note", [None, b"", b"\xff\0", b"soon after"])
def test_an_earlier_stop_or_a_damaged_note_explains_nothing(host, monkeypatch, capfd, note):
    host.succeeds("restart {}")
    if note is not None:
        host.paths.stop_note.write_bytes(note)
    monkeypatch.setattr(piped, "run", lambda *_: 143)
    assert (sessions.enter(host.paths, ["true"], {}), capfd.readouterr().err) == (143, "")


def test_a_command_waits_out_a_pause_and_gives_up_at_a_quarantine(host, capfd):
    freeze = endings.Freeze(host.paths, outwaits_a_pause=True)
    quarantine.impose(host.store, quarantine.new_record("too \x1b[2Jmany", "the watchdog", pause=True))
    assert not freeze() and not freeze.cause  # it is not frozen yet
    host.locked(quarantine.contain)
    assert not freeze() and not freeze()
    assert capfd.readouterr().err.count("was paused by the watchdog (too \\x1b[2Jmany)") == 1
    assert endings.Freeze(host.paths, outwaits_a_pause=False)()
    quarantine.impose(host.store, quarantine.new_record("a canary", "the watchdog"))
    assert freeze() and "was quarantined by the watchdog (a canary)" in freeze.cause


@pytest.fixture
def holder(monkeypatch):
    """The far end of a new session's connection."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        monkeypatch.setattr(sessions, "_start", lambda *_: Connection(ours))
        monkeypatch.setattr(sessions, "has_terminal", lambda: True)
        monkeypatch.setattr(holders, "describe", lambda _: {"ended": False})
        yield Connection(theirs)


@pytest.mark.parametrize(("how", "status"), [(Left.DETACHED, 0), (Left.REPLACED, 125), (Left.LOST, 125)])
def test_an_unfinished_command_gives_0_only_if_its_user_detached(host, holder, monkeypatch, capfd, how, status):
    monkeypatch.setattr(Client, "run", lambda _: Leaving(how))
    assert sessions.enter(host.paths, ["make", "test"], {}) == status
    assert capfd.readouterr().err.startswith("airlock: detached")


def test_a_session_that_starts_detached_has_no_client(host, holder):
    assert sessions.enter(host.paths, ["false"], {}, detach=True) == 0
    assert holder.receive() == (b"", b"")


@pytest.mark.parametrize(
    ("status", "errors", "is_lost"),
    [
        (1, "Shared connection to 127.0.0.1 closed.", False),
        (1, "mux_client_request_session: session request failed: Session open refused by peer", False),
        (255, "Shared connection to 127.0.0.1 closed.", False),
        (255, "ControlSocket ssh already exists, disabling multiplexing\r\nConnection to 127.0.0.1 closed.", False),
        (255, "ssh: connect to host 127.0.0.1 port 22: Connection refused", True),
        (255, "Connection to 127.0.0.1 closed by remote host.\r\nConnection to 127.0.0.1 closed.", True),
        (1, "nsenter: cannot open /run/netns/a.vm: No such file or directory", True),
    ],
)
def test_a_remark_of_sshs_is_no_failure_of_limas(host, monkeypatch, status, errors, is_lost):
    monkeypatch.setattr(backends, "of", lambda _: Lima())
    monkeypatch.setattr(endings, "_obstacle", lambda _: "")
    cause = endings.explain(host.paths, Leaving(Left.EXITED, status, errors), 0, endings.Freeze(host.paths, False))
    assert cause == f"the backend lost the command: {errors}" * is_lost
