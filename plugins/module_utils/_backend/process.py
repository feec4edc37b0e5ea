"""Running the host's own tools, and commands whose output a guest controls."""

from __future__ import annotations

import os
import selectors
import shlex
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

KEPT_OUTPUT = 1024 * 1024


class Failure(Exception):
    """An operation on a host that cannot go on. The message gives the cause and the cure."""


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


def call(*argv: str, stdin: str = "", timeout: float | None = 600, env: Mapping[str, str] | None = None) -> str:
    """The output of a trusted tool, or a Failure with its complaint. `env` adds to this process's variables."""
    env = {**os.environ, **env} if env else None
    try:
        done = subprocess.run(
            argv, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout, env=env
        )
    except FileNotFoundError:
        raise Failure(f"{argv[0]} is not installed; run site.yml against this host") from None
    except subprocess.TimeoutExpired:
        raise Failure(f"`{shlex.join(argv[:5])}` gave no answer in {timeout} seconds") from None
    if done.returncode:
        raise Failure(f"`{shlex.join(argv[:5])}` failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


def systemctl(*arguments: str) -> str:
    return call("systemctl", *arguments)


def capture(argv: Sequence[str], stdin: str, timeout: float) -> Result:
    """Keeps the end of each stream, so that a guest can fill neither memory nor disk."""
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode())
        source.seek(0)
        with subprocess.Popen(argv, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            stdout, stderr = _tails(process, timeout)
    return Result(process.returncode, stdout, stderr)


def _tails(process: subprocess.Popen[bytes], timeout: float) -> list[str]:
    deadline = time.monotonic() + timeout
    tails = {stream.fileno(): bytearray() for stream in (process.stdout, process.stderr) if stream}
    with selectors.DefaultSelector() as selector:
        for descriptor in tails:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                process.kill()
                raise Failure(f"a command in the guest did not end within {timeout:.0f} seconds")
            for key, _ in selector.select(left):
                if not (data := os.read(key.fd, 65536)):
                    selector.unregister(key.fd)
                tails[key.fd] += data
                del tails[key.fd][:-KEPT_OUTPUT]
    return [tail.decode(errors="replace") for tail in tails.values()]
