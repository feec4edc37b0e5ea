"""Guard's sockets, which systemd made inside the airlock, and what is done with each thing that arrives on them."""

import asyncio
import resource
import socket

from airlock.library.policy import link
from airlock.protocol.events import Event, Kind, Verdict

from ..refusal import Refusal
from ..server import Guard
from .channel import Channel, Poller, tune
from .client import ClientConnection
from .dial import Dialer
from .dns import MAX_QUERY, Resolver

DNS_IDLE_SECONDS = 30
_BATCH = 32
_SO_ORIGINAL_DST = 80


class Listeners:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._loop, self._poller = guard, asyncio.get_running_loop(), Poller()
        self._resolver, self._dialer = Resolver(guard), Dialer(self._poller)
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._room = (most - 128) // 2  # each has an origin, and the control socket must always get through

    def add(self, sock: socket.socket) -> None:
        if sock.type == socket.SOCK_DGRAM:
            sock.setblocking(False)
            self._loop.add_reader(sock.fileno(), self._answer_datagram, sock)
            return
        tune(sock)
        self._listen(sock, None if sock.family == socket.AF_UNIX else sock.getsockname()[1])

    def _listen(self, listener: socket.socket, port: int | None) -> None:
        self._loop.add_reader(listener.fileno(), self._accept, listener, port)

    def _accept(self, listener: socket.socket, port: int | None) -> None:
        for _ in range(_BATCH):
            try:
                sock, _ = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # out of descriptors, and the listener would stay ready
                self._loop.remove_reader(listener.fileno())
                self._loop.call_later(0.1, self._listen, listener, port)
                return
            sock.setblocking(False)
            self._start(Channel(self._poller, sock), sock, port)

    def _start(self, channel: Channel, sock: socket.socket, port: int | None) -> None:
        guard = self._guard
        try:
            guard.admit_connection(self._room)
        except Refusal as refusal:
            guard.refused(Event(Kind.CONNECT, Verdict.DENY), refusal)
            channel.reset()
            return

        def finished(task: asyncio.Task[None]) -> None:
            channel.reset()
            if not task.cancelled() and (error := task.exception()) and not isinstance(error, OSError):
                guard.fault(error)

        guard.add_connection(task := self._loop.create_task(self._serve(channel, sock, port)))
        task.add_done_callback(finished)

    async def _serve(self, channel: Channel, sock: socket.socket, port: int | None) -> None:
        client = ClientConnection(self._guard, self._dialer, channel)
        if port == link.TUNNEL_PORT:
            await client.redirected(*_original_destination(sock))
        elif port == link.PROXY_PORT:
            await client.proxied()
        elif port == link.DNS_PORT:
            await self._serve_dns(channel)
        elif port is None:
            await client.brokered()

    async def _serve_dns(self, channel: Channel) -> None:
        data = b""
        while True:
            async with asyncio.timeout(DNS_IDLE_SECONDS):
                while len(data) < (end := 2 + int.from_bytes(data[:2])):
                    if not (more := await channel.read()):
                        channel.close()
                        return
                    data += more
                if (reply := self._resolver.answer(data[2:end])) is None:
                    return
                await channel.write(len(reply).to_bytes(2) + reply)
            data = data[end:]
            await asyncio.sleep(0)

    def _answer_datagram(self, sock: socket.socket) -> None:
        try:
            query, sender = sock.recvfrom(MAX_QUERY)
            if (reply := self._resolver.answer(query)) is not None:
                sock.sendto(reply, sender)
        except OSError:
            pass  # nothing had come after all, or the lease has run out; a client asks again


def _original_destination(sock: socket.socket) -> tuple[str, int]:
    level, start, end = (socket.IPPROTO_IP, 4, 8) if sock.family == socket.AF_INET else (socket.IPPROTO_IPV6, 8, 24)
    sockaddr = sock.getsockopt(level, _SO_ORIGINAL_DST, 28)
    return socket.inet_ntop(sock.family, sockaddr[start:end]), int.from_bytes(sockaddr[2:4])
