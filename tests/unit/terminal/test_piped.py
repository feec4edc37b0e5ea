"""A real caller on a terminal of its own, with a shell in place of the backend's client."""

import os
import select
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.lab.driver import eventually

CALLER = "import sys; from airlock.terminal import piped; sys.exit(piped.run(sys.argv[2:], [sys.argv[1]], bool))"
# After a line of input, it lists the signals that it got. A handler would miss one that came just as it began to read.
COUNTER = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGQUIT}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
os.write(1, b"ready\\n")
first = signal.sigwait(wanted)
os.write(1, b"got\\n")
print(input(), *map(int, [first, *signal.sigpending()]))
sys.exit(7)
"""


@pytest.fixture
def call():
    """Gives the caller, which leads the terminal's foreground group, and the terminal's keyboard."""
    with ExitStack() as stack:

        def start(*command):
            keyboard, terminal = os.openpty()
            argv = ["setsid", "--ctty", sys.executable, "-c", CALLER, "true", *command]
            environment = os.environ | {"PYTHONPATH": ":".join(sys.path)}
            caller = subprocess.Popen(argv, stdin=terminal, stdout=subprocess.PIPE, env=environment, bufsize=0)
            stack.enter_context(caller)
            stack.callback(caller.kill)
            for end in (keyboard, terminal):
                stack.callback(os.close, end)
            return caller, keyboard

        yield start


def line_of(caller):
    assert select.select([caller.stdout], [], [], 30)[0]
    return caller.stdout.readline()


@pytest.mark.parametrize(("number", "key"), [(signal.SIGINT, b"\x03"), (signal.SIGQUIT, b"\x1c")])
@pytest.mark.parametrize("sender", ["terminal", "kill", "killpg"])
def test_a_signal_reaches_the_command_once_and_so_does_what_is_typed(call, number, key, sender):
    caller, keyboard = call(sys.executable, "-IS", "-c", COUNTER)
    assert line_of(caller) == b"ready\n"
    os.write(keyboard, key) if sender == "terminal" else getattr(os, sender)(caller.pid, number)
    assert line_of(caller) == b"got\n"
    os.write(keyboard, b"typed\n")
    assert (line_of(caller), caller.wait(30)) == (b"typed %d\n" % number, 7)


@pytest.mark.parametrize(("command", "status"), [(["sh", "-c", "kill -USR1 $$"], 138), (["no-such-client"], 125)])
def test_a_client_that_is_killed_or_missing_has_a_status(call, command, status):
    assert call(*command)[0].wait(30) == status


def test_nothing_outlives_a_killed_caller_whose_cleanup_misses_the_command(call):
    caller, _ = call("sh", "-c", "echo ready; exec sleep 60")
    assert line_of(caller) == b"ready\n"
    caller.kill()
    assert line_of(caller) == b""
    eventually(lambda: subprocess.run(["pgrep", "--session", str(caller.pid), "cat"], check=False).returncode)
