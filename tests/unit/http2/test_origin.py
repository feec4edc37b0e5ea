import asyncio
import socket

import pytest

from airlock.guard.io import http2
from airlock.guard.io.channel import Channel, Poller
from airlock.guard.messages import Destination, Request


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
