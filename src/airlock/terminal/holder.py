"""The process that owns a command's terminal, and relays between it and one client at a time.

It reads its job from standard input. With a listening socket it outlives its clients: the newest one gets the
screen, and a command's last output and status wait until one says that it has seen them. It also ends once that
socket's file is gone. With none, the command ends when its only client goes.

The output is hostile. It is relayed as it is, and only `screen` looks at it. Nothing more is read from a side whose
bytes the other has yet to take, which bounds the memory. All is imported at the start, so an upgrade may delete it.
"""

import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from airlock.terminal import messages
from airlock.terminal.cleanup import Cleanup
from airlock.terminal.messages import CHUNK, Connection
from airlock.terminal.screen import Screen

CLEANUP_SECONDS = 8
_STALLED_SECONDS = 30  # a client that takes nothing for so long, as over a dead link, must not hold up the command
_REDRAW_SECONDS = 0.2
_KEPT_ERRORS = 1024


class Program:
    """A command on a terminal of its own. Its error output goes elsewhere, and only the end of that is kept."""

    def __init__(self, command: Sequence[str], size: bytes) -> None:
        self.terminal, inner = os.openpty()  # `inner` stays open, so that reading never fails
        self.errors, writer = os.pipe()
        self.resize(size)
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=inner, stdout=inner, stderr=writer, cwd="/"
        )
        self.exited = os.pidfd_open(self._process.pid)
        for descriptor in (self.terminal, self.errors):
            os.set_blocking(descriptor, False)
        self.input, self._errors = bytearray(), b""

    def resize(self, size: bytes) -> None:
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, size)
        self.size = size

    def read(self) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self.terminal, CHUNK)
        return b""

    def write(self) -> None:
        with suppress(BlockingIOError):
            del self.input[: os.write(self.terminal, self.input)]

    def read_errors(self) -> None:
        with suppress(BlockingIOError):
            self._errors = (self._errors + os.read(self.errors, CHUNK))[-_KEPT_ERRORS:]

    def end(self) -> bytes:
        """What EXITED carries."""
        self._process.kill()
        status = self._process.wait()
        self.read_errors()
        return b"%d %s" % (status if status >= 0 else 128 - status, self._errors)


class Holder:
    def __init__(
        self, program: Program, client: Connection, listener: socket.socket | None, about: Mapping[str, object]
    ) -> None:
        self._program, self._listener, self._about = program, listener, about
        self._client: Connection | None = client
        self._file = self._find_file()
        self._screen = Screen()
        self._moved = time.monotonic()  # when the client last had room
        self._redraw: tuple[float, bytes] | None = None  # when to go back to which size
        self.ending = b""
        self._is_seen = False  # the ending

    def run(self) -> None:
        while self._is_needed():
            self._keep_time()
            self._step()

    def _is_needed(self) -> bool:
        return not self._is_seen and (bool(self._client) or (bool(self._file) and self._file == self._find_file()))

    def _find_file(self) -> int | None:
        """The inode at the listener's address, which a later holder may have taken."""
        with suppress(OSError):
            return Path(self._listener.getsockname()).stat().st_ino if self._listener else None
        return None

    def _keep_time(self) -> None:
        now = time.monotonic()
        if self._redraw and now >= self._redraw[0]:
            self._resize(self._redraw[1])
        if not (self._client and (self._client.queued or self.ending)):
            self._moved = now
        elif self._listener and now - self._moved > _STALLED_SECONDS:
            self._drop_client()

    def _step(self) -> None:
        ready, program, client = self._wait(), self._program, self._client
        if client and (events := ready.get(client.fileno())):
            self._serve(client, events)
        if ready.get(program.terminal, 0) & select.POLLOUT:
            program.write()
        if ready.get(program.terminal, 0) & select.POLLIN:
            self._show(program.read())
        if program.errors in ready:
            program.read_errors()
        if program.exited in ready:
            self._finish()
        if self._listener and self._listener.fileno() in ready:
            self._greet(self._listener.accept()[0])

    def _wait(self) -> dict[int, int]:
        poll, program, client = select.poll(), self._program, self._client
        is_behind = bool(client and client.queued)
        if client:
            has_room = bool(self.ending) or len(program.input) < CHUNK
            poll.register(client, select.POLLIN * has_room | select.POLLOUT * is_behind)
        if not self.ending:
            poll.register(program.terminal, select.POLLIN * (not is_behind) | select.POLLOUT * bool(program.input))
            poll.register(program.errors, select.POLLIN)
            poll.register(program.exited, select.POLLIN)
        if self._listener:
            poll.register(self._listener, select.POLLIN)
        return dict(poll.poll(50 if self._redraw else 2000))

    def _serve(self, client: Connection, events: int) -> None:
        if events & select.POLLOUT:
            client.flush()
            self._moved = time.monotonic()
        if events & ~select.POLLOUT:
            kind, data = client.receive()
            if kind == messages.INPUT and not self.ending:
                self._program.input += data
            elif kind == messages.RESIZE:
                self._resize(data)
            elif kind == messages.RESUME:
                client.send(messages.OUTPUT, self._screen.resume())
                self._resize(data)
                self._resume()
            elif kind == messages.SEEN:
                self._is_seen = True
            elif kind == messages.CLOSED:
                self._drop_client()

    def _show(self, output: bytes) -> None:
        was_suspended = self._screen.suspended
        self._screen.feed(output)
        if self._client:
            self._client.send(messages.OUTPUT, output)
            if self._screen.suspended and not was_suspended:
                self._client.send(messages.SUSPENDED)

    def _finish(self) -> None:
        for _ in range(64):  # more than a terminal holds
            if output := self._program.read():
                self._show(output)
        self.ending = self._program.end()
        self._tell_ending()

    def _tell_ending(self) -> None:
        if self._client:
            self._client.send(messages.EXITED, self.ending)

    def _greet(self, peer: socket.socket) -> None:
        """Only root can connect, and speaks at once."""
        peer.settimeout(1)
        with suppress(OSError):
            packet = peer.recv(CHUNK)
            if packet.startswith(messages.ATTACH):
                self._attach(Connection(peer), packet[1:])
                return
            state = {"attached": bool(self._client), "ended": bool(self.ending)}
            peer.send(messages.DESCRIPTION + json.dumps({**self._about, **state}).encode())
        peer.close()

    def _attach(self, client: Connection, size: bytes) -> None:
        if self._client:
            self._client.queued.clear()
            self._client.send(messages.REPLACED)
            self._drop_client()
        self._client, self._moved = client, time.monotonic()
        rows, columns, *pixels = struct.unpack("4H", size)
        client.send(messages.OUTPUT, self._screen.replay(rows))
        if self.ending:
            self._tell_ending()
        elif size == self._program.size and columns > 1:  # programs draw anew only for a size that differs
            self._resize(struct.pack("4H", rows, columns - 1, *pixels))
            self._redraw = time.monotonic() + _REDRAW_SECONDS, size
        else:
            self._resize(size)
        self._resume()

    def _resize(self, size: bytes) -> None:
        self._program.resize(size)
        self._redraw = None

    def _resume(self) -> None:
        if self._screen.suspended:
            self._screen.suspended = False
            self._program.input += b"\n"

    def _drop_client(self) -> None:
        if self._client:
            self._client.socket.close()
        self._client = None


def main() -> None:
    job = json.load(sys.stdin)
    client = Connection(socket.socket(fileno=job["client"]))
    listener = socket.socket(fileno=job["listener"]) if job["listener"] else None
    cleanup = Cleanup(job["cleanup"])
    program = Program(job["command"], bytes.fromhex(job["size"]))
    holder = Holder(program, client, listener, job["about"])
    holder.run()
    if holder.ending:
        cleanup.cancel()
    else:
        cleanup.run(CLEANUP_SECONDS)
        program.end()


if __name__ == "__main__":
    main()
