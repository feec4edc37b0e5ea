"""Running a command on this process's own streams, so that it does not outlive its caller."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from airlock.terminal.caller import PATIENCE, Caller
from airlock.terminal.cleanup import Cleanup

GRACE_SECONDS = 10  # for a command to end by itself after a signal
_LOST = 255  # what SSH gives when a signal ends it


def run(command: Sequence[str], cleanup_command: Sequence[str], gives_up: Callable[[], bool]) -> int | None:
    """Its status, or None if `gives_up` said so. The cleanup runs unless the command ends undisturbed."""
    with Caller() as caller:
        cleanup = Cleanup(cleanup_command)
        process = subprocess.Popen(command)
        exited = os.pidfd_open(process.pid)
        try:
            number = _wait(exited, caller, gives_up)
            if number == 0:
                cleanup.cancel()
                return _status(process.wait())
            if number:
                _pass_on(number, process, exited, caller)
            status = process.poll()
            if caller.has_hung_up:
                caller.outlive()
            cleanup.run(GRACE_SECONDS if number else 0)
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(exited, signal.SIGKILL)
            return number and (128 + number if status in (None, _LOST) else _status(status or 0))
        finally:
            os.close(exited)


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


def _pass_on(number: int, process: subprocess.Popen[bytes], exited: int, caller: Caller) -> None:
    """Waits for it to take effect, unless nobody is left to wait for."""
    if caller.has_hung_up:
        return
    if number == signal.SIGTERM or not _is_in_the_foreground():  # where the terminal has sent it already
        process.send_signal(number)
    deadline = time.monotonic() + GRACE_SECONDS
    _wait(exited, caller, lambda: time.monotonic() > deadline)


def _is_in_the_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _status(code: int) -> int:
    return code if code >= 0 else 128 - code
