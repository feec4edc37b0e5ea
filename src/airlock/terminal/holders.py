"""Starting a holder, and reaching one that runs."""

import errno
import fcntl
import json
import socket
import struct
import subprocess
import sys
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from airlock.terminal import messages
from airlock.terminal.messages import Connection

_ANSWER_SECONDS = 10
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def terminal_size() -> bytes:
    with suppress(OSError):
        size = fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8))
        if all(struct.unpack("4H", size)[:2]):
            return size
    return struct.pack("4H", 24, 80, 0, 0)


def start(
    command: Sequence[str],
    cleanup: Sequence[str],
    *,
    address: Path | None = None,
    about: Mapping[str, object] | None = None,
    launcher: Sequence[str] = (),
) -> tuple[Connection, subprocess.Popen[bytes]]:
    """Its first client is connected before it starts, so that misses nothing. Others can connect to `address`."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs, messages.new_socket() as listener:
        if address:
            listener.bind(str(address))
            listener.listen(64)
        process = subprocess.Popen(
            [*launcher, sys.executable, "-I", "-m", "airlock.terminal.holder"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=(theirs.fileno(), listener.fileno()),
            cwd="/",
            env={"PATH": _PATH, "HOME": "/root"},  # the caller's may hold an agent's key
            start_new_session=True,
        )
        sockets = {"client": theirs.fileno(), "listener": address and listener.fileno()}
    job = {"command": command, "cleanup": cleanup, "size": terminal_size().hex(), "about": about or {}, **sockets}
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps(job).encode())
    process.stdin = None
    return Connection(ours), process


def describe(address: Path) -> dict[str, Any] | None:
    """What it was started `about`, and whether it is `attached` or has `ended`. None if it does not answer."""
    with suppress(OSError, ValueError), messages.new_socket() as holder:
        holder.settimeout(_ANSWER_SECONDS)
        holder.connect(str(address))
        holder.send(messages.DESCRIBE)
        return dict(json.loads(holder.recv(1 + messages.CHUNK)[1:]))
    return None


def is_gone(address: Path) -> bool:
    """Whether nothing listens there. One that does not answer may only be slow."""
    with messages.new_socket() as holder:
        holder.setblocking(False)
        return holder.connect_ex(str(address)) == errno.ECONNREFUSED


def attach(address: Path) -> Connection:
    holder = messages.new_socket()
    holder.connect(str(address))
    holder.send(messages.ATTACH + terminal_size())
    return Connection(holder)
