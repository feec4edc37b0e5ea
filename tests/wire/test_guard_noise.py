"""Floods beside the model, each with the twin in which the operator's limit binds, and the count of denials."""

import contextlib
import http.client
import resource
import signal
import socket
import threading

import dns.message
import dns.query
import dns.rcode
import pytest

from airlock.guard.io.admission import MIN_CONNECTIONS
from airlock.protocol import control
from tests.wire.guard import ask, connect
from tests.wire.models import AUTH, HOST, URL, configure_model, reason_of
from tests.wire.world import DEADLINE, GATE, ORIGIN, OTHER_ORIGIN, eventually

OTHER, DENIED = "files.test", "denied.test"
PROMPT = b'{"model": "m", "max_tokens": 1, "messages": []}'


@pytest.fixture
def held():
    """Keeps connections open until the test ends."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def model(guard, world):
    guard.start(fresh=True)
    return world.site(HOST)


def call(guard):
    return guard.fetch(URL, "POST", PROMPT, AUTH)


def call_through_proxy(guard):
    with contextlib.closing(http.client.HTTPSConnection(GATE, 3128, timeout=DEADLINE, context=guard.trust())) as client:
        client.set_tunnel(HOST, 443)
        return ask(client, "/v1/messages", "POST", PROMPT, AUTH)


def rcode(name, kind="A", send=dns.query.udp):
    return send(dns.message.make_query(name, kind), GATE, timeout=DEADLINE).rcode()


def denials(guard):
    """By host, once all that came before has been reported."""
    guard.command(control.Cut())
    guard.command(control.Beat())
    rcode("end.test")
    guard.event(host="end.test")
    counts = {}
    for event in guard.found(verdict="deny"):
        counts[event.host] = counts.get(event.host, 0) + event.count
    return {host: count for host, count in counts.items() if host != "end.test"}


def test_denied_look_ups_use_up_nothing_unless_the_operator_lowered_the_limit(guard, world, model):
    configure_model(guard, allow=[OTHER])
    query = dns.message.make_query(DENIED, "A").to_wire()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(DEADLINE)
        sock.connect((GATE, 53))
        assert {sock.send(query) and sock.recv(512)[3] & 15 for _ in range(6001)} == {dns.rcode.NXDOMAIN}
    assert rcode(OTHER) == dns.rcode.NOERROR and call(guard).status == 200
    assert denials(guard) == {DENIED: 6001} and DENIED not in world.dns.asked

    configure_model(guard, {"limits": {"dns_queries_per_minute": 20}})
    assert [rcode(DENIED) for _ in range(20)][-1] == rcode(HOST) == dns.rcode.REFUSED


def test_allowed_look_ups_leave_the_model_its_own(guard, model):
    configure_model(guard, allow=[OTHER])
    query = dns.message.make_query(OTHER, "A").to_wire()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(DEADLINE)
        sock.connect((GATE, 53))
        codes = [sock.send(query) and sock.recv(512)[3] & 15 for _ in range(5251)]
    assert codes[-2:] == [dns.rcode.NOERROR, dns.rcode.REFUSED] and call(guard).status == 200
    guard.event(host=OTHER, rule="dns_queries_per_minute: 6000, of which 750 are kept for the model")


def test_the_models_question_is_answered_ahead_of_those_that_wait(guard, model):
    configure_model(guard)
    names = [f"{number}.{DENIED}" for number in range(100)] + [f"x.{HOST}", HOST.upper()]
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(DEADLINE)
        guard.process.send_signal(signal.SIGSTOP)
        for name in names:
            sock.sendto(dns.message.make_query(name, "A").to_wire(), (GATE, 53))
        guard.process.send_signal(signal.SIGCONT)
        answered = [dns.message.from_wire(sock.recv(512)).question[0].name.to_text(True) for _ in names]
    assert answered == names[-1:] + names[:-1]


def test_idle_tunnels_leave_the_model_room_unless_the_operator_lowered_the_limit(guard, world, model, held):
    world.serve(OTHER, 22, lambda sock: sock.recv(1))
    configure_model(guard, allow=[OTHER])
    address = socket.gethostbyname(OTHER)
    for _ in range(256):
        held(connect(address, 22))
    eventually(lambda: guard.usage.flows == 224 and guard.found(host=OTHER, reason="concurrency_limit"))
    assert call(guard).status == 200

    configure_model(guard, {"limits": {"max_concurrent_requests": 224}}, [OTHER])
    assert reason_of(call(guard)) == (429, "concurrency_limit") and len(model.seen) == 1


def test_requests_elsewhere_leave_the_model_room_unless_the_operator_lowered_the_limit(guard, world, model):
    world.site(OTHER, OTHER_ORIGIN)
    configure_model(guard, allow=[OTHER])
    with contextlib.closing(guard.client(f"http://{OTHER}")) as client:
        assert {ask(client).status for _ in range(5250)} == {200}
        assert reason_of(refused := ask(client)) == (429, "rate_limit") and b"kept for the model" in refused.body
    assert call(guard).status == 200

    configure_model(guard, allow=[OTHER], boundary={"limits": {"requests_per_minute": 5000}})
    assert reason_of(call(guard)) == (429, "rate_limit") and len(model.seen) == 1


@pytest.mark.parametrize(
    ("host", "port"),
    [("guard.internal", 80), (ORIGIN, 80), (HOST, 80), (GATE, 53), (GATE, 3128)],
    ids=["guard.internal", "denied address", "denied port of the model", "DNS", "proxy"],
)
def test_idle_connections_never_keep_the_model_out(guard, model, held, host, port):
    configure_model(guard)
    address = socket.gethostbyname(host)
    with contextlib.closing(guard.client(f"https://{HOST}")) as earlier:
        assert ask(earlier, "/v1/messages", "POST", PROMPT, AUTH).status == 200
        for _ in range(MIN_CONNECTIONS + 50):
            with contextlib.suppress(ConnectionError):
                held(connect(address, port)).sendall(b"GET / HTTP/1.1\r\nHost: ")
        guard.event(reason="connection_limit")
        assert rcode(HOST, send=dns.query.tcp) == dns.rcode.NOERROR
        assert call(guard).status == call_through_proxy(guard).status == 200
        assert ask(earlier, "/v1/messages", "POST", PROMPT, AUTH).status == 200


def test_a_connection_to_the_model_through_the_proxy_outlasts_those_that_come_after_it(guard, model, held):
    configure_model(guard)
    for _ in range(MIN_CONNECTIONS):
        held(connect(GATE, 3128))
    client = held(contextlib.closing(http.client.HTTPSConnection(GATE, 3128, timeout=DEADLINE, context=guard.trust())))
    client.set_tunnel(HOST, 443)
    client.connect()
    later = [held(connect(GATE, 3128)) for _ in range(200)]
    with pytest.raises(ConnectionResetError):
        later[0].recv(1)
    assert ask(client, "/v1/messages", "POST", PROMPT, AUTH).status == 200


def test_the_guest_cannot_crowd_out_the_agent_loop_on_the_host(guard, model, held):
    configure_model(guard, {"topology": "outside"})
    for _ in range(MIN_CONNECTIONS + 1):
        held(connect(GATE, 3128))
    guard.event(reason="connection_limit")
    client = held(contextlib.closing(http.client.HTTPConnection("broker")))
    client.sock = socket.socket(socket.AF_UNIX)
    client.sock.settimeout(DEADLINE)
    client.sock.connect(str(guard.folder / "broker.sock"))
    assert ask(client, "/v1/messages", "POST", PROMPT).status == 200


def test_names_that_are_slow_to_resolve_do_not_delay_the_models(guard, world, model, held):
    """The world's name server answers one question at a time, so here it stays silent instead of being slow."""
    configure_model(guard, allow=["*.slow.test"])
    real, asked = world.dns.socket, threading.Semaphore(0)

    class Selective:
        def __getattr__(self, name):
            return getattr(real, name)

        def sendto(self, reply, to):
            return asked.release() if b"\x04slow" in reply else real.sendto(reply, to)

    world.dns.socket = Selective()
    for number in range(40):
        held(connect(f"{number}.slow.test", 80)).sendall(b"GET / HTTP/1.1\r\nHost: %d.slow.test\r\n\r\n" % number)
    assert all(asked.acquire(timeout=DEADLINE) for _ in range(8))
    assert call(guard).status == 200 and not guard.found(reason="resolve_failed")
    guard.start(fresh=True)


def test_a_model_under_a_wildcard_keeps_an_address_of_its_own(guard, model):
    policy = {"version": 1, "network": {"egress": [{"host": "*.model.test"}]}, "model": {"host": HOST}}
    guard.configure({"policy": policy}, boundary={"names_cidr": "28.161.0.0/24"})
    flood = {socket.gethostbyname(f"{number}.model.test") for number in range(140)}
    assert len(flood) < 140 and socket.gethostbyname(HOST) not in flood
    guard.start(fresh=True)


def test_each_attempt_is_one_denial(guard, world, model):
    site = world.site(OTHER, OTHER_ORIGIN)
    configure_model(guard, allow=[f"{OTHER}:22"])
    for _ in range(10):
        assert guard.run("curl", "-sS", f"https://{DENIED}./").returncode == 6
    assert rcode("six.test", "AAAA") == rcode("text.test", "TXT") == dns.rcode.NXDOMAIN
    assert {rcode("_http._tcp.mirror.test", "SRV"), rcode("mirror.test")} == {dns.rcode.NXDOMAIN}
    for url in (f"https://{OTHER}/", f"http://{OTHER}/", f"https://{ORIGIN}/", f"https://{HOST}/v1/files"):
        assert guard.run("curl", "-fsS", url).returncode
    assert guard.run("curl", "-fsS", "--proxy", f"{GATE}:3128", "https://proxied.test/").returncode
    once = dict.fromkeys(["six.test", "text.test", "mirror.test", "proxied.test", ORIGIN, HOST], 1)
    assert denials(guard) == {DENIED: 10, OTHER: 2} | once
    assert not site.seen and not model.seen and call(guard).status == 200


def test_a_question_about_an_allowed_hosts_web_service_or_guards_own_addresses_is_no_denial(guard, world):
    guard.configure(allow=[OTHER])
    harmless = [
        (f"_http._tcp.{OTHER}", "SRV"),
        ("3.0.161.28.in-addr.arpa", "PTR"),
        ("2.0.18.198.in-addr.arpa", "PTR"),
    ]
    others = [
        (f"_data._tcp.{OTHER}", "SRV"),
        (f"_https._tcp.{OTHER}", "A"),
        ("1.113.0.203.in-addr.arpa", "PTR"),
        ("999.0.161.28.in-addr.arpa", "PTR"),
        ("4.0.161.28.in-addr.arpa", "TXT"),
    ]
    assert {rcode(*question) for question in harmless} == {dns.rcode.NOERROR}
    assert {rcode(*question) for question in others} == {dns.rcode.NXDOMAIN}
    assert denials(guard) == {name: 1 for name, _ in others} and world.dns.asked == []


@pytest.mark.parametrize(("name", "kind"), [("trap.test", "AAAA"), ("_http._tcp.trap.test", "SRV")])
def test_a_canary_trips_on_a_question_that_would_have_joined_an_attempt(guard, name, kind):
    guard.configure()
    rcode("trap.test")
    guard.configure({"canaries": {"hostnames": ["trap.test"]}})
    rcode(name, kind)
    guard.event(kind="canary", host="trap.test")
