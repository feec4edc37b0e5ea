"""Published ports. The relay listens on the host, runs inside the airlock, and so is under the lease like Guard.

    python -m airlock.relay [--until-eof] GUEST_ADDRESS PROTOCOL:HOST_PORT:GUEST_PORT...

It tries the guest's address and then the guest's loopback, where development servers listen: 127.0.0.1, and for TCP
also ::1. If nothing listens, it says so on standard output and to a client that speaks HTTP. Its listeners are made
by whoever starts it: systemd for the ports of the inventory, or `airlock port`. With --until-eof it ends when its
standard input does, and so cannot outlive that command. It gives up root before it takes a connection.
"""

import asyncio
import ctypes
import os
import re
import socket
import struct
import sys
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from typing import Any

from airlock.library.policy import GATE
from airlock.protocol import forwarder

LOOPBACK = "127.0.0.1"
MAX_UDP_PEERS = 1024
_NOBODY = 65534
_HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")
_REQUEST_SECONDS = 1
_PR_SET_NO_NEW_PRIVS = 38

Address = tuple[str, int]
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_reported: set[int] = set()  # the guest's ports at which nothing has listened since that was said


class _NothingListens(OSError):
    """Only the guest can tell. A refusal alone may be the ruleset's, while the sandbox is cut."""


def _socket(kind: socket.SocketKind) -> socket.socket:
    """Tied to the gate, so that 127.0.0.1 is the guest's and not the airlock's own."""
    made = socket.socket(socket.AF_INET, kind | socket.SOCK_NONBLOCK)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, GATE.encode())
    return made


async def _connect(target: Address) -> Stream:
    made = _socket(socket.SOCK_STREAM)
    try:
        await asyncio.get_running_loop().sock_connect(made, target)
    except BaseException:
        made.close()
        raise
    return await asyncio.open_connection(sock=made)


async def _reach(guest: str, port: int) -> Stream:
    for address in (guest, LOOPBACK):
        with suppress(ConnectionRefusedError):
            return await _connect((address, port))
    reader, writer = await _connect(forwarder.ADDRESS)
    try:
        writer.write(port.to_bytes(2))
        if (answer := await reader.read(1)) != forwarder.CONNECTED:
            raise _NothingListens if answer == forwarder.NOTHING_LISTENS else ConnectionResetError
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _explain(port: int, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    """A client of any other protocol is reset, as it would be by the guest."""
    text = f"airlock: nothing listens on port {port} in the sandbox; start the server there, or publish its port\n"
    if port not in _reported:
        _reported.add(port)
        os.write(1, text.encode())
    async with asyncio.timeout(_REQUEST_SECONDS):
        if _HTTP_REQUEST.match(await from_client.read(65536)):
            head = f"HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}\r\n"
            client.write(f"{head}Connection: close\r\n\r\n{text}".encode())
            client.write_eof()
            _reset_on_close(client, False)
            while await from_client.read(65536):  # bytes left unread would make the close a reset
                pass


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


async def _carry(target: Address, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    ends = [client]
    try:
        _reset_on_close(client, True)
        from_guest, guest = await asyncio.wait_for(_reach(*target), 10)
        _reported.discard(target[1])
        ends.append(guest)
        _reset_on_close(guest, True)
        async with asyncio.TaskGroup() as copies:
            copies.create_task(_copy(from_client, guest))
            copies.create_task(_copy(from_guest, client))
        for end in ends:
            _reset_on_close(end, False)
    except* _NothingListens:
        with suppress(OSError):
            await _explain(target[1], from_client, client)
    except* OSError:
        for end in ends:
            end.transport.abort()
    finally:
        for end in ends:
            end.close()


def _reset_on_close(end: asyncio.StreamWriter, resets: bool) -> None:
    """A stream that broke must not end as if it were complete, even if it is this process that ends."""
    if not end.is_closing():
        end.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))


class _UdpPeer:
    """One client's own socket to the guest, by which answers find their way back."""

    def __init__(self, listener: socket.socket, client: Any, target: Address) -> None:
        self._listener, self._client, self._target = listener, client, target
        self._socket, self._last = _socket(socket.SOCK_DGRAM), b""
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self._answer)

    def send(self, datagram: bytes) -> None:
        self._last = datagram
        with suppress(OSError):  # there is no route while the gate is down
            self._socket.connect(self._target)
            self._socket.send(datagram)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket.fileno())
        self._socket.close()

    def _answer(self) -> None:
        try:
            self._listener.sendto(self._socket.recv(65535), self._client)
        except OSError as error:
            if isinstance(error, ConnectionRefusedError) and self._target[0] != LOOPBACK:
                self._target = (LOOPBACK, self._target[1])
                self.send(self._last)


def _forward(listener: socket.socket, target: Address, peers: OrderedDict[Any, _UdpPeer]) -> None:
    with suppress(OSError):
        datagram, client = listener.recvfrom(65535)
        peers[client] = peer = peers.pop(client, None) or _UdpPeer(listener, client, target)
        if len(peers) > MAX_UDP_PEERS:
            peers.popitem(last=False)[1].close()
        peer.send(datagram)


def _give_up_root() -> None:
    """Here and not before the exec, so that the kernel keeps nobody's other processes away from this one's sockets."""
    os.setgroups([])
    os.setgid(_NOBODY)
    os.setuid(_NOBODY)
    ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


async def _serve(until_eof: bool, guest: str, *published: str) -> None:
    if until_eof:
        asyncio.get_running_loop().add_reader(0, os._exit, 0)
    ports = {(protocol, int(outer)): int(inner) for protocol, outer, inner in (each.split(":") for each in published)}
    for descriptor in range(3, 3 + int(os.environ["LISTEN_FDS"])):
        listener = socket.socket(fileno=descriptor)
        listener.setblocking(False)
        protocol = "tcp" if listener.type == socket.SOCK_STREAM else "udp"
        port = ports[protocol, listener.getsockname()[1]]
        target = (guest, port)
        if protocol == "tcp":
            await asyncio.start_server(partial(_carry, target), sock=listener, backlog=1024)
        else:
            asyncio.get_running_loop().add_reader(descriptor, _forward, listener, target, OrderedDict())
    await asyncio.Event().wait()


if __name__ == "__main__":
    if os.geteuid() == 0:
        _give_up_root()
    asyncio.run(_serve("--until-eof" in sys.argv, *(word for word in sys.argv[1:] if word != "--until-eof")))
