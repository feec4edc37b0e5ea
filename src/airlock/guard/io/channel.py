"""A non-blocking connection, with or without TLS.

Every socket resets its peer when it closes, unless `close` says otherwise. So a stream that is cut never ends as if
complete, not even when Guard is killed.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import select
import socket
import ssl
import struct
from collections.abc import Callable

from .tls import Session

READ_SIZE = 64 * 1024
LINGER_SECONDS = 30
_MAX_POSTED = 16 * 1024
_FIXED_BUFFER = 128 * 1024  # which the kernel doubles
_CROWD = 64  # sockets, so about half as many flows

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_FINISH_ON_CLOSE = struct.pack("ii", 0, 0)
_FAILED = select.EPOLLERR
_HUNG_UP = select.EPOLLRDHUP | select.EPOLLHUP | _FAILED
_UNUSUAL = _HUNG_UP | select.EPOLLPRI
_READABLE = select.EPOLLIN | _UNUSUAL
_WRITABLE = select.EPOLLOUT | select.EPOLLHUP | _FAILED


def tune(sock: socket.socket, may_grow: bool = False) -> None:
    """Accepted sockets inherit all this from their listener.

    Left alone, the kernel grows a socket's buffers to megabytes, which a slow reader keeps full and which count towards
    Guard's cap. Only a distant peer needs that much.
    """
    sock.setblocking(False)
    for buffer in () if may_grow else (socket.SO_RCVBUF, socket.SO_SNDBUF):
        sock.setsockopt(socket.SOL_SOCKET, buffer, _FIXED_BUFFER)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Silence is no reason to end a flow, but a peer that has vanished is.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)


class Poller:
    """One edge-triggered epoll set inside the event loop.

    Unlike the loop's own readers it needs one registration a socket, and tells of a hang-up while nobody is reading.
    """

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._epoll = select.epoll()
        self._watchers: dict[int, Callable[[int], None]] = {}
        self._deferred: list[Callable[[], None]] = []
        self.loop.add_reader(self._epoll.fileno(), self._dispatch)

    @property
    def crowded(self) -> bool:
        return len(self._watchers) > _CROWD

    def add(self, fd: int, watcher: Callable[[int], None]) -> None:
        self._epoll.register(fd, _READABLE | _WRITABLE | select.EPOLLET)
        self._watchers[fd] = watcher

    def forget(self, fd: int) -> None:
        del self._watchers[fd]

    def defer(self, job: Callable[[], None]) -> None:
        """Until every task that is ready has had its turn."""
        if not self._deferred:
            self.loop.call_soon(self._run_deferred)
        self._deferred.append(job)

    def _run_deferred(self) -> None:
        jobs, self._deferred = self._deferred, []
        for job in jobs:
            job()

    def _dispatch(self) -> None:
        for fd, events in self._epoll.poll(0, 128):
            if watcher := self._watchers.get(fd):
                watcher(events)


def _nothing() -> None:
    pass


class Channel:
    """One task may read while others write."""

    def __init__(self, poller: Poller, sock: socket.socket) -> None:
        self.loop = poller.loop
        self.fd = sock.fileno()
        self.tls: Session | None = None
        self.unsent = bytearray()
        self.readable = True  # false once the socket is known to be empty
        self.hung_up = False  # the peer sends no more, though some of it may still be unread
        self.failed = False  # the peer is gone
        self.on_readable: Callable[[], None] = _nothing
        self.on_drained: Callable[[], None] = _nothing
        self.on_hangup: Callable[[], None] = _nothing
        self._poller, self._socket = poller, sock
        self._unread = b""
        self._read_to_the_end = False
        self._reader: asyncio.Future[None] | None = None
        self._writers: list[asyncio.Future[None]] = []
        poller.add(self.fd, self._notice)

    @classmethod
    async def connect(cls, poller: Poller, address: str, port: int) -> Channel:
        sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            tune(sock, may_grow=not poller.crowded)
            with contextlib.suppress(BlockingIOError):
                sock.connect((address, port))
            channel = cls(poller, sock)
        except BaseException:
            sock.close()
            raise
        try:
            await channel._writable()
            if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(error, os.strerror(error))
        except BaseException:
            channel.reset()
            raise
        return channel

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """Shake hands as a client of `server_name`, or with none as a server."""
        session, records = Session(context, server_name), b""
        try:
            while not session.handshake(records):
                self.send(session.pending())
                if not (records := await self.read()):
                    raise ConnectionResetError("the peer left during the TLS handshake")
        finally:
            self.send(session.pending())
        self._unread = session.decrypt(b"")
        self.tls = session

    @property
    def quiet(self) -> bool:
        """Whether `take` is known to have nothing."""
        return not (self.readable or self._unread or (self.tls is not None and self.tls.closed))

    def take(self) -> bytes | None:
        """What has arrived: None if nothing has, empty at the end of the stream."""
        if self._unread:
            data, self._unread = self._unread, b""
            return data
        if self.tls is None:
            return self._receive()
        if self.tls.closed:
            return b""
        records = self._receive()
        if records == b"":
            raise ConnectionResetError("the peer left without ending its TLS session")
        return records and (self.tls.decrypt(records) or (b"" if self.tls.closed else None))

    async def read(self) -> bytes:
        """The next bytes, or none at the end of the stream."""
        while True:
            if self.quiet:
                self._reader = self.loop.create_future()
                await self._reader
            elif not self._unread:
                await asyncio.sleep(0)  # a peer that is always ready must not starve the heartbeat
            if (data := self.take()) is not None:
                return data

    def peek(self) -> bytes:
        """What was given to `unread` and not taken since."""
        return self._unread

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    def send(self, data: bytes) -> None:
        """Never waits: what the socket has no room for stays in `unsent`."""
        if self.tls is not None and data:
            data = self.tls.encrypt(data)
        self._transmit(data)

    def post(self, data: bytes) -> bool:
        """Take a small message, if nothing waits, to leave together with those of other channels.

        A system call evicts the interpreter from the processor's caches, so calls in a row cost a fifth less in all.
        """
        if self.unsent or self.failed or len(data) > _MAX_POSTED:
            return False
        self.unsent += data if self.tls is None else self.tls.encrypt(data)
        self._poller.defer(self._flush)
        return True

    async def write(self, data: bytes) -> None:
        """Send, and wait until the kernel has it all."""
        self.send(data)
        while self.unsent:
            await self._writable()
            if self.failed:
                raise ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))

    def finish(self) -> None:
        """Tell the peer that the stream is complete; nothing may be `unsent`. The peer can still send."""
        if self.tls is not None:
            self._transmit(self.tls.farewell())
        self._socket.shutdown(socket.SHUT_WR)

    async def linger(self) -> None:
        """Finish, and discard what the peer still sends: a close on unread bytes would destroy our last ones."""
        with contextlib.suppress(OSError):
            farewell, self.tls = self.tls.farewell() if self.tls else b"", None
            await self.write(farewell)
            self.finish()
            async with asyncio.timeout(LINGER_SECONDS):
                while await self.read():
                    pass
        self.close()

    def close(self) -> None:
        """Close in good order: the kernel still delivers what it has."""
        if self.fd >= 0 and not self.unsent:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _FINISH_ON_CLOSE)
        self.reset()

    def reset(self) -> None:
        """Abort, unless already closed. Whoever waits on this channel gets an OSError."""
        if self.fd >= 0:
            self._poller.forget(self.fd)
            self._socket.close()
            self.fd = -1
            self.on_readable = self.on_drained = self.on_hangup = _nothing
            self._notice(_FAILED)

    def _receive(self) -> bytes | None:
        if not self.readable:
            return None
        try:
            data = self._socket.recv(READ_SIZE)
        except BlockingIOError:
            self.readable = False
            return None
        if not data and self.failed:  # a failed write has used up the socket's error
            raise ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
        # A short read empties the socket, which saves the call that would only say so.
        self.readable = len(data) == READ_SIZE or self._read_to_the_end
        return data

    def _transmit(self, data: bytes) -> None:
        if self.unsent or not data:
            self.unsent += data
        elif (sent := self._offer(data)) < len(data):
            self.unsent += memoryview(data)[sent:]

    def _offer(self, data: bytes | bytearray) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            self.failed = True
            raise

    async def _writable(self) -> None:
        if not self.failed:
            self._writers.append(waiter := self.loop.create_future())
            await waiter

    def _notice(self, events: int) -> None:
        if events & _UNUSUAL:
            self._read_to_the_end = True
            self.failed |= bool(events & _FAILED)
            if events & _HUNG_UP:
                self.hung_up = True
                self.on_hangup()
        if events & _WRITABLE and (self.unsent or self._writers):
            self._flush()
        if events & _READABLE:
            self.readable = True
            if self._reader is not None and not self._reader.done():
                self._read_ahead(self._reader)
            self.on_readable()

    def _read_ahead(self, reader: asyncio.Future[None]) -> None:
        """Here and not in the task that waits, for the reason given at `post`."""
        try:
            self._unread = self.take() or b""
        except OSError as error:
            reader.set_exception(error)
        else:
            reader.set_result(None)

    def _flush(self) -> None:
        if self.unsent:
            try:  # noqa: SIM105 - `suppress` costs as much as the call
                del self.unsent[: self._offer(self.unsent)]
            except OSError:
                pass  # `failed` tells whoever waits
        if self.failed or not self.unsent:
            while self._writers:
                if not (waiter := self._writers.pop(0)).done():
                    waiter.set_result(None)
            self.on_drained()
