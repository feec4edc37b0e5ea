"""The relay and the lease, in a real airlock whose guest is a second network namespace."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from airlock.host.layout import SandboxPaths
from airlock.host.network import namespace
from airlock.host.network.gate import Gate
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.ruleset import ruleset
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.link import Link

LINK = Link()
AIRLOCK, GUEST = (SandboxPaths(f"{name}{os.getpid()}") for name in ("relay", "guest"))


@pytest.fixture
def gate():
    wire, guest = namespace.short_name(AIRLOCK), GUEST.namespace.name
    steps = (
        f"link set lo up\naddress add {LINK.guest}/30 dev {wire}\nlink set {wire} up\nroute add default via {LINK.gate}"
    )
    with ExitStack() as stack:
        for place in (GUEST, AIRLOCK):
            stack.callback(namespace.delete, place)
        namespace.build(AIRLOCK, LINK, virtual=False)
        subprocess.run(
            ["ip", "-batch", "-"], input=f"netns add {guest}\nlink set {wire} netns {guest}", text=True, check=True
        )
        with namespace.entered(GUEST):
            subprocess.run(["ip", "-batch", "-"], input=steps, text=True, check=True)
            namespace.tune({"ipv4/conf/all/route_localnet": 1})
        gate = stack.enter_context(closing(Gate(AIRLOCK)))
        gate.load(ruleset(LINK, 60_000, published=True))
        gate.set_up(True)
        gate.renew()
        yield gate


@pytest.fixture
def publish(gate):
    """Gives a guest's socket on `address`, and a client of the host that is connected to its published port."""
    with ExitStack() as stack:

        def published(protocol, address):
            kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
            with namespace.entered(GUEST):
                server = stack.enter_context(socket.socket(type=kind))
            listener, client = (stack.enter_context(socket.socket(type=kind)) for _ in range(2))
            for end, where in ((server, address), (listener, "127.0.0.1")):
                end.bind((where, 0))
                if protocol == "tcp":
                    end.listen()
            route = f"{protocol}:{listener.getsockname()[1]}:{server.getsockname()[1]}"
            command = [
                "sh",
                "-c",
                'LISTEN_FDS=1 exec "$@" 3<&0',
                "sh",
                sys.executable,
                "-m",
                "airlock.relay",
                LINK.guest,
                route,
            ]
            with namespace.entered(AIRLOCK):
                relay = stack.enter_context(subprocess.Popen(command, stdin=listener))
            stack.callback(relay.kill)
            client.connect(listener.getsockname())
            server.settimeout(60)
            client.settimeout(60)
            return server, client

        yield published


@pytest.mark.parametrize("address", [LINK.guest, "127.0.0.1"])
def test_tcp_reaches_the_guest_with_half_close(publish, address):
    server, client = publish("tcp", address)
    client.sendall(b"ping")
    client.shutdown(socket.SHUT_WR)
    with server.accept()[0] as guest:
        guest.sendall(guest.makefile("rb").read().upper())
    assert client.makefile("rb").read() == b"PING"


@pytest.mark.parametrize("address", [LINK.guest, "127.0.0.1"])
def test_udp_reaches_the_guest_from_the_first_datagram(publish, address):
    server, client = publish("udp", address)
    client.send(b"ping")
    data, peer = server.recvfrom(99)
    server.sendto(data.upper(), peer)
    assert client.recv(99) == b"PING"


def test_without_the_lease_an_open_connection_is_reset_and_no_unmarked_datagram_renews_it(gate, publish):
    server, client = publish("tcp", LINK.guest)
    with server.accept()[0] as guest:
        guest.sendall(b"before")
        assert client.recv(99) == b"before"
        gate.revoke()
        with namespace.entered(AIRLOCK), socket.socket(type=socket.SOCK_DGRAM) as forger:
            forger.sendto(b"", ("127.0.0.1", 9))
        guest.sendall(b"after")
        client.sendall(b"hello?")
        with pytest.raises(ConnectionResetError):
            client.recv(99)
