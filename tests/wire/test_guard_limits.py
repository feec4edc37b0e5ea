"""Limits and budgets, under concurrency and across crashes."""

import contextlib
import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dns.message
import dns.query
import dns.rcode
import pytest

from airlock.guard.io.admission import MIN_CONNECTIONS
from airlock.tokens import HIDDEN_INPUT
from tests.wire.guard import ask, connect, read_all
from tests.wire.models import AUTH, HOST, URL, configure_model, reason_of
from tests.wire.world import GATE, eventually

PROMPT = json.dumps({"max_tokens": 1000}).encode()
RESERVED = len(PROMPT) + HIDDEN_INPUT + 1000
BROKEN = (OSError, http.client.HTTPException)


def call(guard):
    return guard.fetch(URL, "POST", PROMPT, AUTH)


def at_once(count, job):
    with ThreadPoolExecutor(count) as pool:
        return sorted(pool.map(lambda _: job(), range(count)))


@pytest.fixture
def fresh(guard):
    guard.start(fresh=True)


def test_requests_and_tunnels_share_one_rate_and_dns_has_its_own(guard, world, fresh):
    site = world.site("files.test")
    guard.configure(allow=["files.test"])
    address = socket.gethostbyname("files.test")
    guard.configure({"limits": {"requests_per_minute": 3, "dns_queries_per_minute": 20}}, ["files.test"])
    assert guard.fetch("http://files.test/", headers={"Host": "decoy.test"}).status == 403
    assert [guard.fetch(f"{scheme}://files.test/").status for scheme in ("http", "https", "http")] == [200] * 3
    refused = guard.fetch("http://files.test/")
    assert reason_of(refused) == (429, "rate_limit") and 0 < int(refused.headers["Retry-After"]) <= 60
    with pytest.raises(OSError):
        guard.fetch("https://files.test/")
    assert len(site.seen) == 3
    answers = [dns.query.udp(dns.message.make_query("files.test", "A"), GATE, 30) for _ in range(20)]
    assert answers[0].answer[0][0].address == address and answers[-1].rcode() == dns.rcode.REFUSED
    guard.event(reason="dns_rate_limit")


def test_only_requests_in_flight_count_as_concurrent(guard, world):
    site, go_on = world.site("files.test"), threading.Event()
    site.routes["/slow"] = lambda seen: (go_on.wait(30), seen.reply())
    guard.configure({"limits": {"max_concurrent_requests": 2}}, ["files.test"])
    clients = [guard.client("http://files.test") for _ in range(4)]
    assert [ask(client).status for client in clients] == [200] * 4
    tunnel = guard.client("https://files.test")
    ask(tunnel)
    clients[0].request("GET", "/slow")
    eventually(lambda: guard.usage.flows == 2)
    assert reason_of(ask(clients[1])) == (429, "concurrency_limit")
    go_on.set()
    clients[0].getresponse().read()
    assert ask(clients[1]).status == 200


def test_a_request_over_its_limit_gets_413_that_names_it_and_never_arrives_whole(guard, world):
    model = world.site(HOST)
    configure_model(guard, {"limits": {"max_request_bytes": 100_000}})
    assert guard.fetch(URL, "POST", b"{}".ljust(100_000), AUTH).status == 200
    for body in (b"{}".ljust(100_001), iter([b"{}", *[b" " * 60_000] * 50])):
        response = guard.fetch(URL, "POST", body, AUTH)
        assert response.status == 413 and b"max_request_bytes: 100000" in response.body
    assert [len(seen.body) for seen in model.seen if seen.complete] == [100_000]


def test_a_response_over_its_limit_is_refused_or_broken_off(guard, world):
    site = world.site("files.test")
    site.routes["/fits"] = lambda seen: seen.reply(bytes(100_000))
    site.routes["/sized"] = lambda seen: seen.reply(bytes(100_001))
    site.routes["/stream"] = lambda seen: (seen.start(), seen.chunk(bytes(200_000)), seen.chunk(b""))
    guard.configure({"limits": {"max_response_bytes": 100_000}}, ["files.test"])
    assert len(guard.fetch("http://files.test/fits").body) == 100_000
    assert reason_of(guard.fetch("http://files.test/sized")) == (413, "response_too_large")
    for url in ("http://files.test/stream", "https://files.test/stream"):
        with pytest.raises(BROKEN):
            guard.fetch(url)


def test_lifetime_bytes_are_never_exceeded_and_survive_a_crash(guard, world, fresh):
    world.serve("bulk.test", 9, lambda sock: sock.sendall(bytes(3 << 20)))
    settings = {"limits": {"bytes_in": 10 << 20}}

    def download():
        got = 0
        with contextlib.suppress(ConnectionResetError), connect("bulk.test", 9) as sock:
            while piece := sock.recv(1 << 18):
                got += len(piece)
        return got

    guard.configure(settings, ["bulk.test"])
    assert download() == 3 << 20
    guard.start()
    guard.configure(settings, ["bulk.test"])
    assert guard.usage.bytes_in == 3 << 20
    assert sum(at_once(6, download)) <= 7 << 20
    assert 9 << 20 < guard.usage.bytes_in <= 10 << 20
    guard.event(reason="bytes_in_limit")


def test_headers_count_towards_bytes_out(guard, world, fresh):
    site = world.site("files.test")
    guard.configure({"limits": {"bytes_out": 5000}}, ["files.test"])
    responses = [guard.fetch("http://files.test/", headers={"X-Data": "a" * 2000}) for _ in range(3)]
    assert reason_of(responses[2]) == (413, "bytes_out_limit") and len(site.seen) == 2


def test_max_model_requests_holds_under_concurrency_and_a_crash_in_flight(guard, world, fresh):
    model, go_on = world.site(HOST), threading.Event()
    model.routes["/v1/messages"] = lambda seen: (go_on.wait(30), seen.reply(b"{}"))
    configure_model(guard, {"max_model_requests": 5})
    assert guard.fetch(URL, "GET").status == 403
    clients = [guard.client(f"https://{HOST}") for _ in range(2)]
    for client in clients:
        client.request("POST", "/v1/messages", PROMPT, AUTH)
    eventually(lambda: len(model.seen) == 2)
    guard.start()
    configure_model(guard, {"max_model_requests": 5})
    go_on.set()
    assert at_once(12, lambda: call(guard).status) == [200] * 3 + [403] * 9
    assert len(model.seen) == guard.usage.model_requests == 5


@pytest.mark.parametrize(
    "pieces",
    [
        [b'{"usage": {"input_tokens": 30, "output_tokens": 12}}'],
        [b'data: {"choices": []}\n\n', b'data: {"usage": {"prompt_tokens": 30, "compl', b'etion_tokens": 12}}\n\n'],
        [b'data: {"usageMetadata": {"totalTokenCount": 31}}\n\n', b'data: {"usageMetadata": {"totalTokenCount": 42}}'],
    ],
)
def test_a_reply_is_charged_what_the_provider_reports(guard, world, pieces):
    world.site(HOST).routes["/v1/messages"] = lambda seen: (seen.start(), *map(seen.chunk, [*pieces, b""]))
    configure_model(guard, {"budget": {"tokens": 10**6, "per": "month"}})
    before = guard.usage.tokens
    assert call(guard).body == b"".join(pieces)
    assert guard.usage.tokens == before + 42
    guard.event(kind="transfer", host=HOST, tokens=42)


def test_the_budget_covers_requests_in_flight_survives_a_crash_and_can_be_raised(guard, world, fresh):
    model, go_on = world.site(HOST), threading.Event()
    model.routes["/v1/messages"] = lambda seen: (go_on.wait(30), seen.reply(b'{"usage": {"total_tokens": 7}}'))
    budget = {"budget": {"tokens": 3 * RESERVED + 100, "per": "month"}}
    configure_model(guard, budget)
    clients = [guard.client(f"https://{HOST}") for _ in range(8)]
    for client in clients:
        client.request("POST", "/v1/messages", PROMPT, AUTH)
    eventually(lambda: len(model.seen) == 3 and sum(event.count for event in guard.found(reason="token_budget")) == 5)
    guard.start()
    go_on.set()
    configure_model(guard, budget)
    assert reason_of(call(guard)) == (429, "token_budget") and len(model.seen) == 3
    configure_model(guard, {"budget": {"tokens": 5 * RESERVED, "per": "month"}})
    assert call(guard).status == 200
    assert guard.usage.tokens == 3 * RESERVED + 7


def test_hanging_up_before_the_usage_comes_saves_nothing(guard, world):
    model = world.site(HOST)
    model.routes["/v1/messages"] = lambda seen: (seen.start(), seen.chunk(b"data: {}\n\n"), read_all(seen.socket))
    configure_model(guard, {"budget": {"tokens": 10**6}})
    before = guard.usage.tokens
    client = guard.client(f"https://{HOST}")
    client.request("POST", "/v1/messages", PROMPT, AUTH)
    client.getresponse().close()
    client.close()
    eventually(lambda: guard.usage.flows == 0)
    assert guard.usage.tokens == before + RESERVED


def test_memory_stays_flat_while_a_guest_reads_slowly(guard, world, fresh):
    def large(seen):
        seen.start()
        for _ in range(128):
            seen.chunk(bytes(1 << 20))
        seen.chunk(b"")

    model = world.site(HOST)
    configure_model(guard)
    call(guard)
    before = guard.peak_memory
    model.routes["/v1/messages"] = large
    client = guard.client(f"https://{HOST}")
    client.request("POST", "/v1/messages", PROMPT, AUTH)
    response = client.getresponse()
    time.sleep(1)
    assert sum(map(len, iter(lambda: response.read(1 << 20), b""))) == 128 << 20
    assert guard.peak_memory - before < 8 << 20


def test_connections_past_the_bound_are_reset_and_room_comes_back(guard, world):
    world.site(HOST)
    configure_model(guard)
    address = socket.gethostbyname(HOST)
    with contextlib.ExitStack() as stack:
        for _ in range(MIN_CONNECTIONS):
            stack.enter_context(connect(address, 443))
        with pytest.raises(OSError):
            call(guard)
        guard.event(reason="connection_limit")

    def works():
        with contextlib.suppress(OSError):
            return call(guard).status == 200

    eventually(works)
