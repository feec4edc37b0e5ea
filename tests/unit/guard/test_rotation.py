"""A key that was rotated is gone from a running Guard, however much was carried with it."""

import asyncio
import gc
import os
import socket
from dataclasses import replace

import dns.message

from airlock.guard.io.channel import Channel, Poller
from airlock.guard.io.client import ClientConnection
from airlock.guard.io.dial import Dialer, Upstream
from airlock.guard.io.dns import Resolver
from airlock.guard.server import Guard
from airlock.protocol.control import Secret
from tests.unit.checks import scripts
from tests.unit.guard.new_state import new_state

SERVICE = {"host_services": {"local.test": "127.0.0.1:8080"}}
CREDENTIALS = [{"name": "main", "from_env": "KEY", "hosts": ["local.test"], "port": 8080}]
SETTINGS = scripts.settings(
    watchdog_timeout_ms=60_000, allow=["local.test:8080", "open.test:22"], boundary=SERVICE, credentials=CREDENTIALS
)
REQUEST = b"GET / HTTP/1.1\r\nHost: local.test\r\nX-Api-Key: %s\r\n\r\n" % scripts.PLACEHOLDER


def holders(backwards):
    """How many objects hold the text. It is given backwards, so that the test itself holds no copy."""
    waiting, found, count = gc.get_objects(), set(), 0
    while waiting:
        if id(each := waiting.pop()) not in found:
            found.add(id(each))
            waiting += gc.get_referents(each)
            text = each.encode(errors="replace") if type(each) is str else each
            count += type(text) in (bytes, bytearray) and backwards in text[::-1]
    return count


async def echo_the_key(origin):
    while data := await origin.read():
        key = data.partition(b"X-Api-Key: ")[2].partition(b"\r\n")[0]
        await origin.write(b"HTTP/1.1 200 OK\r\nX-Echo: %s\r\nContent-Length: %d\r\n\r\n%s" % (key, len(key), key))
        del key, data


async def scenario(state, backwards):
    poller, guard, tasks = Poller(), Guard(new_state(state), os.open(os.devnull, os.O_WRONLY)), []

    def pair():
        ends = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        return [Channel(poller, end) for end in ends]

    class PairDialer(Dialer):
        async def connect(self, flow, route):
            ours, theirs = pair()
            tasks.append(asyncio.create_task(echo_the_key(theirs)))
            return Upstream(ours)

    def connect(name, port):
        ours, theirs = pair()
        address = dns.message.from_wire(resolver.answer(dns.message.make_query(name, "A").to_wire())).answer[0][0]
        tasks.append(
            asyncio.create_task(ClientConnection(guard, PairDialer(poller), theirs).redirected(str(address), port))
        )
        return ours

    guard.configure(replace(SETTINGS, secrets={"main": Secret(scripts.PLACEHOLDER.decode(), backwards[::-1].decode())}))
    guard.beat()
    resolver = Resolver(guard)
    tunnel, kept_alive = connect("open.test", 22), connect("local.test", 8080)
    await tunnel.write(b"\x00")
    await kept_alive.write(REQUEST)
    response = await kept_alive.read()
    assert response.count(scripts.PLACEHOLDER) == 2 and guard.status().usage.flows == 1
    before = holders(backwards)
    guard.configure(SETTINGS)
    await asyncio.sleep(0)
    assert not (tunnel.hung_up or kept_alive.hung_up) and guard.status().usage.flows == 1
    return before, holders(backwards)


def test_no_object_holds_a_key_once_it_is_rotated(tmp_path, request):
    gc.disable()  # an idle Guard may never collect on its own
    request.addfinalizer(gc.enable)
    before, after = asyncio.run(scenario(tmp_path, b"e6f40a2b55e7d1c9-dlo-ks"))
    assert (before > 0, after) == (True, 0)
