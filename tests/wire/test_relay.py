"""The relay and the lease, in a real airlock whose guest is a second network namespace."""

import os
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from importlib.resources import files

import pytest

from airlock.host.layout import SandboxPaths
from airlock.host.network import namespace, netns
from airlock.host.network.gate import Gate
from airlock.protocol.forwarder import ADDRESS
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
        with netns.entered(GUEST):
            subprocess.run(["ip", "-batch", "-"], input=steps, text=True, check=True)
            netns.tune({"ipv4/conf/all/route_localnet": 1})
        gate = stack.enter_context(closing(Gate(AIRLOCK)))
        gate.load(ruleset(LINK, 60_000, published=True))
        gate.set_up(True)
        gate.renew()
        yield gate


@pytest.fixture
def forwarder(gate):
    """As the guest's systemd starts it."""
    with netns.entered(GUEST), socket.create_server(ADDRESS) as listener:
        process = subprocess.Popen(["perl", files("airlock.host.guest") / "scripts/forwarder.pl"], stdin=listener)
    with process:
        yield
        process.kill()


@pytest.fixture
def publish(forwarder):
    """Gives a guest's socket on `address`, and a client of the host that is connected to its published port."""
    with ExitStack() as stack:

        def published(protocol, address, listens=True):
            kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
            with netns.entered(GUEST):
                server = stack.enter_context(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind))
            listener, client = (stack.enter_context(socket.socket(type=kind)) for _ in range(2))
            for end, where in ((server, address), (listener, "127.0.0.1")):
                end.bind((where, 0))
                if protocol == "tcp" and (listens or end is listener):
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
            with netns.entered(AIRLOCK):
                relay = stack.enter_context(subprocess.Popen(command, stdin=listener))
            stack.callback(relay.kill)
            client.connect(listener.getsockname())
            server.settimeout(60)
            client.settimeout(60)
            return server, client

        yield published


@pytest.mark.parametrize("address", [LINK.guest, "0.0.0.0", "127.0.0.1", "::1"])
def test_tcp_reaches_the_guest_with_half_close(publish, address):
    server, client = publish("tcp", address)
    client.sendall(b"ping")
    client.shutdown(socket.SHUT_WR)
    with server.accept()[0] as guest:
        guest.sendall(guest.makefile("rb").read().upper())
    assert client.makefile("rb").read() == b"PING"


def test_a_server_on_ipv6_loopback_may_speak_first_and_at_length(publish):
    server, client = publish("tcp", "::1")
    sent = os.urandom(20_000_000)
    with server.accept()[0] as guest, ThreadPoolExecutor() as pool:
        received = pool.submit(client.makefile("rb").read)
        guest.sendall(sent)
        guest.shutdown(socket.SHUT_WR)
        assert received.result() == sent


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("by_guest", [True, False])
def test_a_reset_arrives_as_one(publish, address, by_guest):
    server, client = publish("tcp", address)
    with server.accept()[0] as guest:
        guest.settimeout(60)
        one, other = (guest, client) if by_guest else (client, guest)
        one.sendall(b"half")
        assert other.recv(99) == b"half"
        one.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        one.close()
        with pytest.raises(ConnectionResetError):
            other.recv(99)


def test_where_nothing_listens_a_browser_is_told_so_and_the_log_once(publish, capfd):
    server, client = publish("tcp", "::1", listens=False)
    said = f"nothing listens on port {server.getsockname()[1]} in the sandbox"
    with closing(HTTPConnection(*client.getpeername(), timeout=60)) as browser:
        browser.request("POST", "/", b"x" * 200_000)
        answer = browser.getresponse()
        assert answer.status == 502 and said in answer.read().decode()
    with pytest.raises(ConnectionResetError):  # it has not spoken HTTP
        client.recv(99)
    assert capfd.readouterr().out.count(said) == 1


def test_a_cut_is_not_taken_for_a_port_where_nothing_listens(gate, publish):
    gate.revoke()
    _, client = publish("tcp", "::1", listens=False)
    with pytest.raises(ConnectionResetError):
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        client.recv(99)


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
        with netns.entered(AIRLOCK), socket.socket(type=socket.SOCK_DGRAM) as forger:
            forger.sendto(b"", ("127.0.0.1", 9))
        guest.sendall(b"after")
        client.sendall(b"hello?")
        with pytest.raises(ConnectionResetError):
            client.recv(99)
