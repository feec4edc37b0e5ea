"""Noticing that the user wants a command ended, or is gone.

An owner's command runs under sudo, which passes signals on but cannot pass on a SIGKILL. So the death of that sudo
counts as a hang-up.
"""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGQUIT, SIGTERM

ENDING = (SIGHUP, SIGINT, SIGQUIT, SIGTERM)
PATIENCE = 0.25  # the most seconds to wait between two calls of `signals`


def _sudo() -> int | None:
    with suppress(OSError):
        if Path(f"/proc/{os.getppid()}/comm").read_text() == "sudo\n":
            return os.getppid()
    return None


_SUDO = _sudo()  # on import, since it may be killed long before a command starts


class Caller:
    """Within its block these signals only make it readable."""

    def __init__(self, *also: signal.Signals) -> None:
        under_nohup = signal.getsignal(SIGHUP) == signal.SIG_IGN
        self._wanted = [each for each in (*ENDING, *also) if not (each is SIGHUP and under_nohup)]
        self.has_hung_up = False

    def __enter__(self) -> Caller:
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self._before = {each: signal.signal(each, lambda *_: None) for each in self._wanted}
        self._terminals = [stream for stream in (0, 1, 2) if os.isatty(stream)]
        return self

    def __exit__(self, *_: object) -> None:
        signal.set_wakeup_fd(-1)
        for each, handler in self._before.items():
            signal.signal(each, signal.SIG_IGN if self.has_hung_up else handler)
        os.close(self._reader)
        os.close(self._writer)

    def fileno(self) -> int:
        return self._reader

    def signals(self) -> list[int]:
        """Those that came since the last call."""
        found: list[int] = []
        with suppress(BlockingIOError):
            found += os.read(self._reader, 256)
        if _SUDO and os.getppid() != _SUDO:
            found.append(SIGHUP)
        self.has_hung_up |= SIGHUP in found
        return found

    def outlive(self) -> None:
        """After a hang-up, let what follows run to its end. Call it at once.

        Writing to a closed terminal fails, and a sudo that has lost its own kills its command two seconds later. So
        the work goes on in a child, in a session of its own, and this process only waits for that.
        """
        self.has_hung_up = True
        with Path(os.devnull).open("r+b") as nothing:
            for stream in self._terminals:
                os.dup2(nothing.fileno(), stream)
        if _SUDO and self._terminals:
            if child := os.fork():
                os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256)
            os.setsid()
