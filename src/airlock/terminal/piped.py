"""Running a command on this process's own streams, so that it does not outlive its caller.

The command is the backend's client. It runs in a session of its own, so a signal reaches it only through this process,
and so exactly once, whether a terminal or a program sent it. Job control does not hold there, so it never reads a
terminal itself: it would take what is typed at the user's shell.
"""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from airlock.terminal.caller import ENDING, PATIENCE, Caller
from airlock.terminal.cleanup import Cleanup

GRACE_SECONDS = 10  # for a command to end by itself after a signal
_LOST = 255  # what SSH gives when a signal ends it
# Becomes the client, and leaves a watcher that kills it if the pipe $0 closes. That waits first, since the cleanup ends
# the guest's command more gently. The pid cannot be used again meanwhile: it names the watcher's session.
_WATCHED = """
{ read -r _; sleep 4; kill -s KILL $$; } <"$0" >/dev/null 2>&1 &
command -v "$1" >/dev/null || { echo "airlock: this host has no $1; run site.yml" >&2; exit 125; }
exec "$@"
"""
_READER = '[ "$PPID" = "$0" ] && exec cat'  # a parent that died before setpriv ran will send no signal


def run(command: Sequence[str], cleanup_command: Sequence[str], gives_up: Callable[[], bool]) -> int | None:
    """Its status, or None if `gives_up` said so. The cleanup runs unless the command ends undisturbed."""
    with Caller() as caller, _started(command) as (process, exited):
        cleanup = Cleanup(cleanup_command)
        number = _wait(exited, caller, gives_up)
        if number == 0:
            cleanup.cancel()
            return _status(exited)
        if number and not caller.has_hung_up:  # or nobody is left to wait for it
            os.kill(process, number)
            deadline = time.monotonic() + GRACE_SECONDS
            _wait(exited, caller, lambda: time.monotonic() > deadline)
        status = _status(exited)
        if caller.has_hung_up:
            caller.outlive()
        cleanup.run(GRACE_SECONDS if number else 0)
        return number and (128 + number if status in (None, _LOST) else status)


@contextmanager
def _started(command: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Its pid and its pidfd. It is killed after the block, or soon after this process is."""
    with ExitStack() as stack:
        typed = None
        if os.isatty(0):
            reader = stack.enter_context(_read_terminal())
            stack.callback(reader.kill)
            typed = reader.stdout
        watched, held = os.pipe()
        for end in (watched, held):
            stack.callback(os.close, end)
        argv = ["/bin/sh", "-c", _WATCHED, f"/proc/self/fd/{watched}", *command]
        process = stack.enter_context(subprocess.Popen(argv, stdin=typed, pass_fds=[watched], start_new_session=True))
        stack.callback(_kill_group, process.pid)
        exited = os.pidfd_open(process.pid)
        stack.callback(os.close, exited)
        yield process.pid, exited


def _read_terminal() -> subprocess.Popen[bytes]:
    """A part of the user's job, which stops with it. The signals that are meant for the command pass it by."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    try:
        argv = ["setpriv", "--pdeathsig=KILL", "/bin/sh", "-c", _READER, str(os.getpid())]
        return subprocess.Popen(argv, stdout=subprocess.PIPE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _wait(exited: int, caller: Caller, gives_up: Callable[[], bool]) -> int | None:
    """The signal that came, 0 if the command ended first, or None."""
    while True:
        ready = select.select([exited, caller.fileno()], [], [], PATIENCE)[0]
        if signals := caller.signals():
            return signals[0]
        if exited in ready:
            return 0
        if gives_up():
            return None


def _status(exited: int) -> int | None:
    """None while it runs. It is not reaped, so that its pid stays its own."""
    if not (ending := os.waitid(os.P_PIDFD, exited, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        return None
    return ending.si_status + 128 * (ending.si_code != os.CLD_EXITED)
