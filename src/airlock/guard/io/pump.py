"""Carries one direction of a tunnel. It runs on callbacks, since a task's wake-up would double the cost of a packet."""

import asyncio
import fcntl
import os
from collections.abc import Callable

from .channel import READ_SIZE, Channel

_SPLICE_SIZE = 256 * 1024


class Pipe:
    """Through which bulk data moves without being copied. It is empty between calls, so all tunnels share it."""

    def __init__(self) -> None:
        self._out, self._in = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._size = fcntl.fcntl(self._in, fcntl.F_SETPIPE_SZ, _SPLICE_SIZE)

    def move(self, source: Channel, sink: Channel, count: Callable[[int], None]) -> bool:
        """Whether there was anything to move."""
        try:
            held = os.splice(source.fd, self._in, self._size, flags=os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            return False
        if not held:
            return False
        try:
            count(held)
            held -= os.splice(self._out, sink.fd, held, flags=os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            pass
        finally:
            rest = os.read(self._out, held) if held else b""
        sink.send(rest)
        return True


class Pump:
    """`check` and `count` see the bytes before they go on, and raise to stop them. `done` gets the outcome."""

    def __init__(
        self,
        pipe: Pipe,
        source: Channel,
        sink: Channel,
        count: Callable[[int], None],
        check: Callable[[bytes], bytes] | None,
        done: Callable[[Exception | None], None],
    ) -> None:
        self._pipe, self._source, self._sink = pipe, source, sink
        self.check = check
        self._count, self._done = count, done
        self._bulk = False
        self._next: asyncio.Handle | None = None
        self._finished = self._stopped = False
        source.on_readable = sink.on_drained = self._run
        self._run_soon()

    def stop(self) -> None:
        self._stopped = True

    def _run(self) -> None:
        if self._stopped:
            return
        try:
            if self._sink.failed or (self._finished and self._source.failed):
                raise ConnectionResetError
            if not (self._finished or self._sink.unsent):
                self._step()
        except Exception as error:
            self._stopped = True
            self._done(error)

    def _step(self) -> None:
        if self._bulk and self._pipe.move(self._source, self._sink, self._count):
            self._run_soon()
            return
        data = self._source.take()
        if data:
            if self.check is not None:
                data = self.check(data)
            self._count(len(data))
            self._sink.send(data)
            self._bulk = len(data) == READ_SIZE and self.check is None and self._source.readable
            if self._source.readable:
                self._run_soon()
        elif data is None:
            self._bulk = False
        else:
            self._finished = True
            self._sink.finish()
            self._done(None)

    def _run_soon(self) -> None:
        """Not at once, so that other flows and the heartbeat get their turn."""
        if self._next is None:
            self._next = self._source.loop.call_soon(self._resume)

    def _resume(self) -> None:
        self._next = None
        self._run()
