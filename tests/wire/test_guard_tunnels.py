"""Connections that Guard carries unread, and the checks on their first bytes."""

import contextlib
import hashlib
import os
import queue
import socket
import ssl
import threading
import time

import pytest

from airlock.guard.io.client import HTTP_PATIENCE_SECONDS
from airlock.protocol import control
from tests.unit.guard.helpers import client_hello, in_records
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import connect, read_all, read_until
from tests.wire.world import ORIGIN, abort, eventually

LATE = HTTP_PATIENCE_SECONDS + 0.25


def echo(sock):
    while data := sock.recv(1 << 16):
        sock.sendall(data)


def echoing(host, port=7):
    sock = connect(host, port)
    assert_echoes(sock)
    return sock


def assert_echoes(sock):
    sock.sendall(b"\x00ping")
    assert sock.recv(16) == b"\x00ping"


def assert_reset(sock):
    with pytest.raises(ConnectionResetError):
        read_all(sock)


def recorder(received):
    def talk(sock):
        while data := sock.recv(1 << 16):
            received.append(data)

    return talk


def test_tls_passes_undecrypted_and_keeps_its_protocol(guard, world):
    world.serve("files.test", 443, echo, context=world.tls("files.test", ["h2"]))
    guard.configure(allow=["files.test:443"])
    context = ssl.create_default_context(cadata=world.authority.certificate)
    context.set_alpn_protocols(["h2", "http/1.1"])
    with context.wrap_socket(connect("files.test", 443), server_hostname="files.test") as sock:
        assert sock.selected_alpn_protocol() == "h2"
        assert_echoes(sock)
    guard.event(kind="connect", verdict="allow", host="files.test", port=443, rule="allow files.test:443")
    assert guard.event(kind="transfer", host="files.test").bytes_in > 500


def test_a_server_may_speak_first(guard, world):
    world.serve("mail.test", 25, lambda sock: (sock.sendall(b"220 ready\r\n"), echo(sock)))
    guard.configure(allow=["mail.test:25"])
    with connect("mail.test", 25) as sock:
        assert read_until(sock, b"\n") == b"220 ready\r\n"
        sock.sendall(b"EHLO guest\r\n")
        assert read_until(sock, b"\n") == b"EHLO guest\r\n"


def test_text_with_no_end_of_line_is_not_held_back(guard, world):
    world.serve("echo.test", 7, echo)
    guard.configure(allow=["echo.test"])
    with connect("echo.test", 7) as sock:
        for word in (b"hello", b" there"):
            sock.sendall(word)
            assert sock.recv(16) == word


def test_much_data_passes_both_ways_and_each_half_closes_by_itself(guard, world):
    data = b"\x00" + os.urandom(24 << 20)

    def digest_then_data(sock):
        sock.sendall(hashlib.sha256(read_all(sock)).digest() + data)

    world.serve("bulk.test", 9, digest_then_data)
    guard.configure(allow=["bulk.test"])
    with connect("bulk.test", 9) as sock:
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        time.sleep(0.3)  # so that Guard finds the guest's window full
        assert read_all(sock) == hashlib.sha256(data).digest() + data
    moved = guard.event(kind="transfer", host="bulk.test")
    assert (moved.bytes_out, moved.bytes_in) == (len(data), len(data) + 32)


def test_an_abort_by_either_end_reaches_the_other_as_an_abort(guard, world):
    outcomes = queue.Queue()

    def talk(sock):
        if sock.recv(16) == b"\x00abort":
            sock.sendall(b"half")
            return abort(sock)
        sock.sendall(b"ready")
        try:
            outcomes.put(sock.recv(16))
        except OSError as error:
            outcomes.put(type(error))

    world.serve("flaky.test", 9, talk)
    guard.configure(allow=["flaky.test"])
    with connect("flaky.test", 9) as sock:
        sock.sendall(b"\x00abort")
        assert_reset(sock)
    sock = connect("flaky.test", 9)
    sock.sendall(b"\x00stay")
    sock.recv(16)
    abort(sock)
    assert outcomes.get(timeout=30) is ConnectionResetError


@pytest.mark.parametrize("wait", [0, LATE])
@pytest.mark.parametrize("record_size", [16384, 7])
def test_the_server_name_is_checked_however_late_and_divided_it_comes(guard, world, wait, record_size):
    received = []
    world.serve("files.test", 443, recorder(received))
    guard.configure(allow=["files.test", "other.test"])

    def send(name):
        sock, records = connect("files.test", 443), in_records(client_hello(name), record_size)
        sock.sendall(records[:1])
        time.sleep(wait)
        for start in range(1, len(records), 50):
            sock.sendall(records[start : start + 50])
        return sock, records

    with pytest.raises(ConnectionError):
        send("other.test")[0].recv(1)
    assert received == []
    _sock, records = send("Files.Test")
    eventually(lambda: b"".join(received) == records)
    guard.event(reason="name_mismatch", host="files.test")


def test_a_record_before_the_hello_hides_no_name(guard, world):
    server = world.serve("files.test", 443, echo)
    guard.configure(allow=["files.test"])
    with connect("files.test", 443) as sock:
        sock.sendall(b"\x15\x03\x03\x00\x02\x01\x5a" + in_records(client_hello("other.test")))
        assert_reset(sock)
    assert server.connections == 0


@pytest.mark.parametrize("before", [b"", b"\r\n", b"GE", b"GET / HTT"])
def test_a_request_that_comes_late_or_in_pieces_is_still_checked(guard, world, before):
    site = world.site("files.test")
    guard.configure(allow=["files.test"])
    socks = {host: connect("files.test", 80) for host in (b"decoy.test", b"files.test")}
    for sock in socks.values():
        sock.sendall(before)
    time.sleep(LATE)
    for host, sock in socks.items():
        sock.sendall((b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host).removeprefix(before))
    assert [sock.recv(12) for sock in socks.values()] == [b"HTTP/1.1 403", b"HTTP/1.1 200"]
    assert [seen.headers["host"] for seen in site.seen] == ["files.test"]


@pytest.mark.parametrize("length", [100, 300_000])
def test_a_long_word_passes_but_does_not_hide_a_request_line(guard, world, length):
    received = []
    world.serve("files.test", 8080, recorder(received))
    guard.configure(allow=["files.test"])
    with connect("files.test", 8080) as sock:
        sock.sendall(b"A" * length)
        eventually(lambda: b"".join(received) == b"A" * length)
        sock.sendall(b" / HTTP/1.1\r\nHost: decoy.test\r\n\r\n")
        assert sock.recv(12) == b"HTTP/1.1 400"
    assert b"decoy" not in b"".join(received)


@pytest.mark.parametrize("first", [b"", b"SSH-2.0-client\r\n", in_records(client_hello("files.test"))])
def test_a_denied_port_is_reset_whether_or_not_the_client_speaks(guard, world, first):
    server = world.serve("files.test", 22, echo)
    guard.configure(allow=["files.test:443"])
    with connect("files.test", 22) as sock:
        sock.sendall(first)
        assert_reset(sock)
    guard.event(reason="port_not_allowed", port=22)
    assert server.connections == 0 and world.dns.asked == []


def test_a_new_policy_ends_exactly_the_tunnels_that_it_forbids(guard, world):
    names = ["kept.test", "dropped.test", "ruled.test", "blocked.test"]
    for number, name in enumerate(names):
        world.serve(name, 7, echo, f"203.0.113.{20 + number}")
    guard.configure(allow=names)
    kept, *ended = map(echoing, names)
    l7 = INTERCEPT | {"http": [{"host": "ruled.test", "methods": ["GET"]}]}
    guard.configure(
        {"l7": l7}, ["kept.test", "ruled.test", "blocked.test"], boundary={"blocked_cidrs": ["203.0.113.23"]}
    )
    for sock in ended:
        assert_reset(sock)
    assert_echoes(kept)
    guard.event(reason="policy_changed", host="dropped.test")


def test_the_open_window_lets_any_public_name_through_until_it_closes(guard, world):
    world.serve("anything.test", 7, echo)
    guard.configure(allow=["files.test"], opened=time.time() + 600)
    sock = echoing("anything.test")
    guard.event(kind="connect", reason="opened", host="anything.test")
    guard.configure(allow=["files.test"])
    assert_reset(sock)


def test_an_address_is_no_way_round_the_rules_on_a_name(guard, world):
    server = world.serve("api.test", 443, echo)
    ruled = {"l7": INTERCEPT | {"http": [{"host": "api.test", "methods": ["GET"]}]}}

    def hello(name):
        sock = connect(ORIGIN, 443)
        sock.sendall(in_records(client_hello(name)))
        return sock

    guard.configure(allow=["api.test"], opened=time.time() + 600)
    before = hello("api.test")
    assert before.recv(1 << 16)
    guard.configure(ruled, ["api.test"], opened=time.time() + 600)
    assert_reset(before)
    assert_reset(hello("api.test"))
    assert hello("other.test").recv(1) and server.connections == 2


def test_a_cut_ends_every_flow_until_the_next_beat(guard, world):
    server = world.serve("echo.test", 7, echo)
    guard.configure(allow=["echo.test"])
    guard.beating = False
    sock = echoing("echo.test")
    address = sock.getpeername()
    guard.command(control.Cut())
    assert_reset(sock)
    with pytest.raises(ConnectionError):
        echoing(*address)
    assert server.connections == 1
    guard.command(control.Beat())
    echoing(*address)


def test_flows_end_when_the_beats_stop(guard, world):
    world.serve("echo.test", 7, echo)
    guard.configure(allow=["echo.test"])
    guard.beating = False
    sock = echoing("echo.test")
    guard.configure({"watchdog_timeout_ms": 1000}, ["echo.test"])
    assert_reset(sock)
    guard.event(reason="cut", host="echo.test")


def test_a_killed_guard_leaves_no_stream_looking_complete_and_a_new_one_knows_nothing(guard, world):
    server = world.serve("echo.test", 7, echo)
    guard.configure(allow=["echo.test"])
    sock = echoing("echo.test")
    address = sock.getpeername()
    guard.start()
    assert_reset(sock)
    assert guard.command(control.Beat()).digest == ""
    with pytest.raises(ConnectionError):
        echoing(*address)
    assert server.connections == 1


def test_a_bad_command_leaves_the_policy_in_force(guard, world):
    world.serve("echo.test", 7, echo)
    guard.configure(allow=["echo.test"])
    for line in (b"hunter2\n", b'{"configure": {"secrets": "hunter2"}}\n'):
        status = guard.command(line)
        assert status.error and "hunter2" not in status.error and status.digest == guard.revision.digest
    echoing("echo.test")


def test_connections_of_every_ending_give_their_descriptors_back(guard, world):
    world.site("files.test")
    world.serve("echo.test", 7, echo)
    guard.configure(allow=["files.test", "echo.test:7,8"])

    def descriptors():
        return len(os.listdir(f"/proc/{guard.process.pid}/fd"))  # noqa: PTH208

    def visit():
        guard.fetch("http://files.test/"), guard.fetch("https://files.test/")
        guard.fetch("http://files.test/", headers={"Host": "decoy.test"})
        echoing("echo.test").close()
        abort(echoing("echo.test"))
        connect("echo.test", 7).close()
        for port in (8, 9):
            with contextlib.suppress(OSError):
                echoing("echo.test", port)

    before = descriptors()
    threads = [threading.Thread(target=visit) for _ in range(10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    eventually(lambda: descriptors() <= before and guard.usage.flows == 0)
