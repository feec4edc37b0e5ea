"""Guard's sockets, which systemd made inside the airlock, and what is done with each thing that arrives on them."""

import asyncio
import socket

from airlock.library.policy import link
from airlock.protocol.events import Event, Kind, Verdict

from ..messages import Destination
from ..refusal import Refusal
from ..server import Guard
from .admission import Admission
from .channel import Channel, Poller, tune
from .client import ClientConnection
from .dial import Dialer
from .dns import Resolver
from .questions import Questions

DNS_IDLE_SECONDS = 30
_BATCH = 32
_SO_ORIGINAL_DST = 80


class Listeners:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._loop, self._poller = guard, asyncio.get_running_loop(), Poller()
        self._resolver, self._dialer = Resolver(guard), Dialer(self._poller)
        self._admission, self._questions = Admission(guard), Questions(guard, self._resolver.answer)

    def add(self, sock: socket.socket) -> None:
        if sock.type == socket.SOCK_DGRAM:
            sock.setblocking(False)
            self._loop.add_reader(sock.fileno(), self._questions.receive, sock)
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
        guard, to = self._guard, Destination("", 0)
        try:
            aimed_at = _original_destination(sock) if port == link.TUNNEL_PORT else None
            if aimed_at and self._admission.crowded:
                to = Destination(guard.names.host_at(aimed_at[0]), aimed_at[1])
            on_trial = self._admission.admit(to, outside=port is None)
        except (Refusal, OSError) as error:
            if isinstance(error, Refusal):
                guard.refused(Event(Kind.CONNECT, Verdict.DENY, host=to.host, port=to.port), error)
            channel.reset()
            return

        def finished(task: asyncio.Task[None]) -> None:
            channel.reset()
            if not task.cancelled() and (error := task.exception()) and not isinstance(error, OSError):
                guard.fault(error)

        client = ClientConnection(guard, self._dialer, channel)
        guard.add_connection(task := self._loop.create_task(self._serve(client, channel, port, aimed_at)))
        self._admission.add(task, client if on_trial else None)
        task.add_done_callback(finished)

    async def _serve(
        self, client: ClientConnection, channel: Channel, port: int | None, aimed_at: tuple[str, int] | None
    ) -> None:
        if aimed_at:
            await client.redirected(*aimed_at)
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


def _original_destination(sock: socket.socket) -> tuple[str, int]:
    level, start, end = (socket.IPPROTO_IP, 4, 8) if sock.family == socket.AF_INET else (socket.IPPROTO_IPV6, 8, 24)
    sockaddr = sock.getsockopt(level, _SO_ORIGINAL_DST, 28)
    return socket.inet_ntop(sock.family, sockaddr[start:end]), int.from_bytes(sockaddr[2:4])
