"""Runs one of scripts/ in a guest, through `airlock exec`, and keeps the guest away from the caller's terminal."""

from __future__ import annotations

import subprocess
from contextlib import suppress
from importlib.resources import files
from threading import Thread
from typing import IO

from airlock.host import layout
from airlock.text import printable

SEND, RECEIVE = ((files(__package__) / "scripts" / name).read_text() for name in ("send.sh", "receive.sh"))

_MAX_SAID = 4096


class Script:
    """A running script. Once its `with` block has ended, `status` and `said` tell how it went."""

    def __init__(self, sandbox: str, text: str, *arguments: str) -> None:
        command = [layout.COMMAND, "exec", sandbox, "--", "/bin/sh", "-c", text, "airlock", *arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self.input: IO[bytes] = self._process.stdin
        self.output: IO[bytes] = self._process.stdout
        self._errors = b""
        self._listener = Thread(target=self._listen, args=[self._process.stderr], daemon=True)
        self._listener.start()

    def __enter__(self) -> Script:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.output.close()
        with suppress(BrokenPipeError):
            self.input.close()
        if kind is not KeyboardInterrupt:  # a guest can ignore Ctrl-C
            self._process.wait()
            self._listener.join()

    @property
    def status(self) -> int:
        return self._process.returncode

    @property
    def said(self) -> str:
        """The start of its error output, as plain indented lines to end a message with."""
        return "".join(f"\n  {printable(line)}" for line in self._errors.decode(errors="replace").splitlines())

    def _listen(self, errors: IO[bytes]) -> None:
        with errors:
            self._errors = errors.read(_MAX_SAID)
            while errors.read(_MAX_SAID):
                pass
