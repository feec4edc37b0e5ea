"""A command in a guest, on pipes. Of its error output only 4 KiB are kept, so that it can fill no memory."""

import os
import select
from collections.abc import Sequence
from contextlib import suppress
from subprocess import PIPE, Popen
from typing import IO

GRACE_SECONDS = 5
KEEP_START = ("/bin/sh", "-c", "head --bytes=4096; exec cat >/dev/null")
KEEP_END = ("tail", "--bytes=4096")


class GuestProcess:
    """`status` and `errors` are set by `end`."""

    def __init__(self, command: Sequence[str], keep: Sequence[str] = KEEP_END) -> None:
        self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self.input: IO[bytes] = self._process.stdin
        self.output: IO[bytes] = self._process.stdout
        self.status, self.errors = 0, ""
        with self._process.stderr as stderr:  # read by a process and not a thread, since callers fork
            self._reader = Popen(keep, stdin=stderr, stdout=PIPE)

    def close(self) -> None:
        self.output.close()
        with suppress(BrokenPipeError):
            self.input.close()

    def end(self, timeout: float | None) -> None:
        """Kills it unless it ends in time."""
        self.close()
        self.status = _wait_or_kill(self._process, timeout)
        _wait_or_kill(self._reader, GRACE_SECONDS)
        self.errors = self._reader.communicate()[0].decode(errors="replace")


def _wait_or_kill(process: Popen[bytes], timeout: float | None) -> int:
    if process.poll() is None:
        with os.fdopen(os.pidfd_open(process.pid)) as ending:  # Popen's own wait would poll, and be up to 50 ms late
            select.select([ending], [], [], timeout and max(timeout, 0))
    process.kill()
    return process.wait()
