"""The real command on a real terminal, over a host in a temporary folder."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import traceback
from contextlib import suppress
from unittest.mock import Mock

import pytest

from airlock.cli import airlock
from airlock.cli._watch import app
from airlock.host import files
from tests.lab.screen import Screen
from tests.unit.approvals.helpers import ALICE, Box, run
from tests.unit.policy.helpers import INTERCEPT
from tests.unit.watch.helpers import HOSTILE, grants_of, refused

DOWN, ENTER_SCREEN, LEAVE_SCREEN = "\x1b[B", b"\x1b[?1049h", b"\x1b[?1049l"


class Watching(Screen):
    def __init__(self, *arguments):
        self.terminal, self.inner = pty.openpty()
        super().__init__(self.terminal)
        termios.tcsetwinsize(self.terminal, (self.lines, self.columns))
        self.modes, self.pid = termios.tcgetattr(self.inner), os.fork()
        if not self.pid:
            self._become(arguments)

    def _become(self, arguments):
        try:
            os.close(self.terminal)
            os.login_tty(self.inner)
            sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w", 1), os.fdopen(2, "w", 1)
            airlock(arguments)
        except SystemExit as ended:
            os._exit(ended.code)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(99)

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def resize_to(self, rows, columns):
        self.resize(rows, columns)
        self.erase_in_display(2)
        termios.tcsetwinsize(self.terminal, (rows, columns))

    def status(self):
        while not (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.take(0.02)
        self.take(0)
        self.pid = 0
        return os.waitstatus_to_exitcode(ended[1])

    def is_restored(self):
        has_left = self.output.rfind(LEAVE_SCREEN) > self.output.rfind(ENTER_SCREEN) >= 0
        return has_left and not self.cursor.hidden and termios.tcgetattr(self.inner) == self.modes


@pytest.fixture
def watch(monkeypatch):
    monkeypatch.setattr(app, "POLL_SECONDS", 0.1)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("SUDO_UID", str(ALICE))
    started = []
    yield lambda *arguments: started.append(Watching(*arguments)) or started[-1]
    for each in started:
        if each.pid:
            os.kill(each.pid, signal.SIGKILL)
            os.waitpid(each.pid, 0)
        for descriptor in (each.terminal, each.inner):
            with suppress(OSError):
                os.close(descriptor)


def test_root_allows_the_chosen_host_through_a_flood_and_pasted_text(watch):
    (box := Box()).record(refused("wanted.example"))
    view = watch("watch")
    view.shows("wanted.example:443")
    view.type(DOWN)
    view.shows("Allow", "wanted.example:443")
    box.record(*(refused(f"n{number}.example") for number in range(200)))
    box.propose("evil.example:443")
    view.shows("Denials", "held still, 50 new")
    view.shows("Proposals", "held still, 1 new")
    for pasted in ("\x1b[200~A\x1b[201~", "A host"):
        view.decide(lambda text=pasted: view.type(text), "> ")
    assert grants_of(box) == []
    view.decide(lambda: view.type("a"), "box may reach wanted.example:443 for 8h")
    assert grants_of(box) == ["wanted.example:443"]
    view.shows("evil.example:443")
    view.type("q")
    assert view.status() == 0 and b"airlock revoke p-" in view.output.rpartition(LEAVE_SCREEN)[2]


def test_a_chosen_denial_shows_what_allowing_it_would_gain(watch):
    guard = {"l7": INTERCEPT, "download_only": ["pkg.example.com"]}
    Box(guard=guard, boundary={"host_services": {"db.internal": "127.0.0.1:5432"}}).record(refused("db.internal", 5432))
    view = watch("watch")
    view.shows("db.internal:5432")
    view.type(DOWN)
    view.shows("Gains", "host service")
    view.shows("Warning", "download_only does not cover db.internal")


def test_an_owner_cannot_decide(watch):
    asked = (box := Box()).propose("a.example:443")
    view = watch("--as-owner", "watch")
    view.shows("a.example:443")
    view.type(DOWN)
    view.shows(f"sudo airlock approve {asked}")
    view.decide(lambda: view.type("a"), "Only root decides")
    assert grants_of(box) == []


def test_a_guests_text_stays_text(watch):
    box = Box()
    for number, text in enumerate(HOSTILE):
        box.propose(f"n{number}.example:443", reason=text)
        box.record(refused(text, reason="bad_name"))
    view = watch("watch")
    for words in (r"\x1b[2J\x1b[H\x1b]0;owned\x07", r"\u202emoc", "<b>bold</b> [red]red[/red] {0} %s", "界界界"):
        view.shows("bad_name", words)
        view.shows("waits", words)
    assert view.display[0].startswith("NAME") and view.title == ""
    assert not [raw for raw in ("\x1b]", "\x07", "\x9b", "\u202e", "\u0301") if raw.encode() in view.output]


def test_it_outlasts_resizes_and_its_sandbox_and_writes_nothing_while_idle(watch):
    (box := Box()).record(refused("a.example"))
    view = watch("watch", "box")
    view.shows("a.example:443")
    for size, words in (((1, 1), "…"), ((3, 20), "q quit"), ((50, 200), "─" * 190)):
        view.resize_to(*size)
        view.shows(words)
    view.take(0.2)
    view.output = b""
    assert view.take(0.5) and view.output == b""
    shutil.rmtree(box.store.paths.state)
    view.shows("box is gone")
    Box()
    view.shows("box", "stopped")


def test_a_decision_that_waits_holds_up_no_key_and_outlasts_the_view(watch):
    (box := Box()).record(refused("a.example"))
    view = watch("watch")
    view.shows("a.example:443")
    with files.locked(box.store.paths.lock):
        view.type(DOWN)
        view.decide(lambda: view.type("A"), "Putting the decision in force")
        view.type("q")
        view.shows("Waiting for a decision")
        assert view.is_restored()
    assert view.status() == 0 and grants_of(box) == ["a.example:443"]


@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_put_back(watch, ending):
    view = watch("watch")
    view.shows("There is no sandbox")
    view.type(ending) if isinstance(ending, str) else os.kill(view.pid, ending)
    assert view.status() == 0 and view.is_restored()


def test_it_ends_with_its_terminal(watch):
    view = watch("watch")
    view.shows("There is no sandbox")
    os.close(view.terminal)
    assert os.waitpid(view.pid, 0)[0]
    view.pid = 0


def test_a_reader_that_fails_ends_the_view_and_one_that_hangs_is_told_of(watch, monkeypatch):
    monkeypatch.setattr(app.Feed, "read", Mock(side_effect=OSError("the disk is gone")))
    view = watch("watch")
    assert view.status() == 1 and view.is_restored() and "airlock: the disk is gone" in view.text
    answers = iter([app.Snapshot])
    monkeypatch.setattr(app, "STALE_SECONDS", 0.2)
    monkeypatch.setattr(app.Feed, "read", lambda _: next(answers, signal.pause)())
    view = watch("watch")
    view.shows("the host is slow to answer")
    view.type("q")
    assert view.status() == 0


def test_with_no_terminal_it_says_what_to_use():
    Box()
    result = run("watch", "box")
    assert result.exit_code == 1 and "`airlock logs box --follow`" in result.output


def test_no_other_verb_and_no_daemon_loads_the_library():
    script = """
import sys, airlock.cli, airlock.guard.server, airlock.watchdog.daemon
airlock.cli.airlock(["--help"], standalone_mode=False)
print("airlock.cli.watch" in sys.modules, "prompt_toolkit" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith(
        "True False\n"
    )
