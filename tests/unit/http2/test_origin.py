import asyncio
import contextlib
import socket

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection

from airlock.guard.io import http2
from airlock.guard.io.channel import Channel, Poller
from airlock.guard.io.http2.link import ORIGIN_WINDOW
from airlock.guard.io.http2.origin import MAX_WIDE, WIDE_WINDOW
from airlock.guard.messages import Destination, Request

FRAME = 16384


def test_a_request_that_cannot_be_sent_fails_at_once_and_spares_the_next():
    async def scenario(ours):
        connection = http2.Connection(Channel(Poller(), ours), Destination("api.test", 443, "https"))
        bad, good = connection.begin(), connection.begin()
        bad.request(Request("GET", "/", "api.test", [(b"te", b"gzip")], None))
        good.request(Request("GET", "/", "api.test", [], None))
        with pytest.raises(OSError, match="could not be opened"):
            await bad.send(b"", True)
        await good.send(b"", True)
        with pytest.raises(OSError, match="could not be opened"):
            await asyncio.wait_for(bad.response(), 30)
        bad.close()
        assert list(connection.link.streams.values()) == [good]
        connection.close()

    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        asyncio.run(scenario(ours))


def test_only_a_few_downloads_that_keep_up_get_a_wide_window():
    async def download(connection, origin, size):
        """The window that the origin has once this much is taken, and more is awaited."""
        side = connection.begin()
        side.request(Request("GET", "/", "api.test", (), None))
        await side.send(b"", True)
        await origin.listen()
        origin.h2.send_headers(side.id, [(":status", "200")])
        for _ in range(size // FRAME):
            origin.h2.send_data(side.id, bytes(FRAME))
            await origin.speak()
            await side.wait()
            assert len(side.take().data) == FRAME
            await origin.listen()
        waiting = asyncio.create_task(side.wait())
        await origin.listen()
        waiting.cancel()
        return side, origin.h2.local_flow_control_window(side.id)

    async def scenario(ours, theirs):
        connection = http2.Connection(Channel(Poller(), ours), Destination("api.test", 443, "https"))
        origin, sizes = Origin(theirs), [FRAME, *[ORIGIN_WINDOW] * (MAX_WIDE + 1)]
        sides, windows = zip(*[await download(connection, origin, size) for size in sizes], strict=True)
        assert windows == (ORIGIN_WINDOW - FRAME, *[WIDE_WINDOW] * MAX_WIDE, ORIGIN_WINDOW)
        sides[1].close()
        later, window = await download(connection, origin, ORIGIN_WINDOW)
        assert window == WIDE_WINDOW

        for number in range(2 * ORIGIN_WINDOW // FRAME):
            origin.h2.send_data(later.id, bytes([number]) * FRAME)
        origin.h2.end_stream(later.id)
        origin.h2.send_data(sides[0].id, b"after all of that")
        await origin.speak()
        await sides[0].wait()
        first, second = later.take(), later.take()
        assert (len(first.data), first.end, second.end) == (ORIGIN_WINDOW, False, True)
        assert (first.data + second.data)[::FRAME] == bytes(range(2 * ORIGIN_WINDOW // FRAME))
        for side in (sides[0], *sides[2:], later):
            side.close()
        connection.close()

    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False), theirs.setblocking(False)
        asyncio.run(scenario(ours, theirs))


class Origin:
    def __init__(self, sock):
        self.socket, self.h2 = sock, H2Connection(H2Configuration(client_side=False))
        self.h2.initiate_connection()

    async def speak(self):
        await asyncio.get_running_loop().sock_sendall(self.socket, self.h2.data_to_send())

    async def listen(self):
        await asyncio.sleep(0)
        with contextlib.suppress(BlockingIOError):
            self.h2.receive_data(self.socket.recv(1 << 16))
