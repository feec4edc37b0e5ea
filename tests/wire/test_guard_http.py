"""Plain HTTP, the explicit proxy, and what lies between Guard and the origin."""

import base64
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import ask, connect, read_all, read_until
from tests.wire.world import DECOY, GATE, ORIGIN, Site, abort, eventually

PROXY = f"http://{GATE}:3128"


def exchange(data, host="files.test", port=80):
    with connect(host, port) as sock:
        sock.sendall(data)
        return read_all(sock)


@pytest.fixture
def site(guard, world):
    guard.configure(allow=["files.test:80,443"])
    return world.site("files.test")


def test_every_request_on_a_connection_must_name_its_host(guard, site):
    client = guard.client("http://files.test")
    hosts = ["files.test", "decoy.test", "FILES.test.:80", "files.test@decoy.test", "files.test"]
    assert [ask(client, headers={"Host": host}).status for host in hosts] == [200, 403, 200, 400, 200]
    assert ask(client, "http://decoy.test/", headers={"Host": "files.test"}).status == 403
    assert len(site.seen) == 3 and site.servers[0].connections == 1


def test_pipelined_requests_are_judged_and_answered_in_order(site):
    request = b"GET /%d HTTP/1.1\r\nHost: %s\r\n%s\r\n"
    parts = [(1, b"files.test", b""), (2, b"decoy.test", b""), (3, b"files.test", b"Connection: close\r\n")]
    answers = exchange(b"".join(request % part for part in parts)).split(b"HTTP/1.1 ")[1:]
    assert [answer[:3] for answer in answers] == [b"200", b"403", b"200"]
    assert [seen.target for seen in site.seen] == ["/1", "/3"]


def test_a_long_pipeline_is_served_to_its_end(site):
    request = b"GET / HTTP/1.1\r\nHost: files.test\r\n\r\n"
    assert exchange(request * 700 + b"GET / HTTP/1.0\r\n\r\n").count(b"HTTP/1.1 200 OK") == 701


def test_an_origins_unasked_bytes_are_never_taken_for_the_next_response(guard, site):
    def two_answers(seen):
        seen.reply(b"first")
        told.wait(30)
        seen.reply(b"unasked")
        sent.set()

    told, sent, site.routes["/two"] = threading.Event(), threading.Event(), two_answers
    site.routes["/next"] = lambda seen: seen.reply(b"next")
    client = guard.client("http://files.test")
    assert ask(client, "/two").body == b"first"
    told.set()
    sent.wait(30)
    assert guard.usage.flows == 0  # and by this answer Guard has noticed the bytes
    assert ask(client, "/next").body == b"next"


def test_a_kept_connection_that_the_origin_drops_is_dropped_so_that_the_client_tries_again(guard, site):
    site.routes["/again"] = lambda seen: seen.socket.close() if len(site.seen) == 2 else seen.reply(b"served")
    assert guard.run("curl", "-fsS", *["http://files.test/again"] * 2).stdout == "served" * 2
    guard.event(verdict="error", reason="upstream_failed")


def test_a_denial_names_the_rule_and_how_to_propose_a_change(guard, site):
    response = guard.fetch("http://files.test:8080/secret?token=hunter2")
    assert response.status == 403
    assert b"no rule allows files.test:8080" in response.body and b"http://guard.internal/proposals" in response.body
    assert "hunter2" not in str(guard.event(kind="request", reason="port_not_allowed", method="GET", path="/secret"))


def test_a_client_that_is_still_uploading_can_read_its_denial(guard, site):
    assert guard.fetch("http://files.test:8080/", "POST", bytes(8 << 20)).status == 403


def test_a_request_arrives_as_it_was_sent(site):
    target = "/a/%2f..//b;c?d=%20&e"
    head = (
        f"POST {target} HTTP/1.1\r\nHost: files.test\r\nX-Empty:\r\nX-Latin: caf\xe9\r\nTransfer-Encoding: chunked\r\n"
    )
    body = "2;note\r\nab\r\n1\r\nc\r\n0\r\nX-Sum: 3\r\n\r\n"
    exchange(f"{head}Connection: close, X-Hop\r\nX-Hop: 1\r\n\r\n{body}".encode("latin-1"))
    (seen,) = site.seen
    assert (seen.target, seen.body, seen.trailers) == (target, b"abc", {"x-sum": "3"})
    assert seen.headers == {"host": "files.test", "x-empty": "", "x-latin": "caf\xe9", "transfer-encoding": "chunked"}


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"Content-Length: +1\r\n\r\na",
        b"Content-Length : 1\r\n\r\na",
        b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\nTransfer-Encoding: identity\r\n\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n1\na\n0\n\n",
        b"Transfer-Encoding: chunked\r\n\r\n0\r\nHost: decoy.test\r\n\r\n",
        b"Host: decoy.test\r\nConnection: close\r\n\r\n",
        b"X-Folded: a\r\n b\r\n\r\n",
        b"X-Bare: a\nHost: decoy.test\r\n\r\n",
        b"X-Null: a\x00\r\n\r\n",
        b"X-Long: " + b"a" * 200_000 + b"\r\n\r\n",
        b"X-Many: a\r\n" * 300 + b"\r\n",
    ],
    ids=lambda rest: repr(rest[:60]),
)
def test_ambiguous_framing_is_refused(site, rest):
    assert exchange(b"POST / HTTP/1.1\r\nHost: files.test\r\n" + rest).startswith(b"HTTP/1.1 400")
    assert site.seen == []


def test_an_offer_of_h2c_is_dropped_and_its_body_is_still_a_body(guard, site):
    body = "GET /smuggled HTTP/1.1\r\nHost: decoy.test\r\n\r\n"
    shown = json.loads(guard.run("curl", "-sS", "--http2", "--data-binary", body, "http://files.test/").stdout)
    assert "upgrade" not in shown["headers"] and [seen.body for seen in site.seen] == [body.encode()]


def test_http2_in_the_clear_is_carried_and_each_stream_must_name_its_host(guard, world):
    calls = []
    method = grpc.unary_unary_rpc_method_handler(lambda request, _: calls.append(request) or request)
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Test", {"Echo": method})])
    server.add_insecure_port(f"{ORIGIN}:50051")
    server.start()
    world.dns.records["rpc.test"] = [ORIGIN]
    guard.configure(allow=["rpc.test:50051"])

    def call(authority):
        options = [("grpc.default_authority", authority), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"{socket.gethostbyname('rpc.test')}:50051", options) as channel:
            return channel.unary_unary("/Test/Echo")(authority.encode(), timeout=30)

    try:
        assert call("rpc.test") == b"rpc.test"
        with pytest.raises(grpc.RpcError, match="name_mismatch") as refusal:
            call("decoy.test")
    finally:
        server.stop(0).wait()
    assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED and calls == [b"rpc.test"]


def test_expect_continue_is_answered_only_for_a_request_that_may_pass(site):
    head = b"PUT / HTTP/1.1\r\nHost: %s\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    assert exchange(head % b"decoy.test").startswith(b"HTTP/1.1 403")
    with connect("files.test", 80) as sock:
        sock.sendall(head % b"files.test")
        assert read_until(sock, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(b"ok")
        assert sock.recv(12) == b"HTTP/1.1 200"
    assert [seen.body for seen in site.seen] == [b"ok"]


def test_responses_without_a_body_or_a_length_keep_the_connection_in_step(guard, site):
    site.routes["/sized"] = lambda seen: seen.reply(b"12345")
    site.routes["/same"] = lambda seen: seen.start(304, {"Content-Length": 5})
    site.routes["/hints"] = lambda seen: (seen.start(103, {"Link": "</a>"}), seen.reply(b"late"))
    site.routes["/to-the-end"] = lambda seen: (seen.start(200, {}), seen.socket.sendall(b"all"), seen.socket.close())
    client = guard.client("http://files.test")
    assert ask(client, "/sized", "HEAD").headers["Content-Length"] == "5"
    bodies = [ask(client, path).body for path in ("/same", "/hints", "/to-the-end", "/sized")]
    assert bodies == [b"", b"late", b"all", b"12345"]


def test_an_old_client_that_closes_its_half_gets_its_answer(site):
    site.routes["/"] = lambda seen: (seen.start(), seen.chunk(b"one"), seen.chunk(b""))
    with connect("files.test", 80) as sock:
        sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
        sock.shutdown(socket.SHUT_WR)
        assert read_all(sock).endswith(b"\r\n\r\none")


def test_a_response_that_the_origin_breaks_off_is_broken_off(guard, site):
    told = threading.Event()
    site.routes["/"] = lambda seen: (
        seen.start(200, {}),
        seen.socket.sendall(b"half"),
        told.wait(30),
        abort(seen.socket),
    )
    with connect("files.test", 80) as sock:
        sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
        read_until(sock, b"half")
        told.set()
        with pytest.raises(ConnectionResetError):
            sock.recv(1)
    guard.event(kind="transfer", verdict="error", reason="upstream_failed")


def test_an_origins_early_answer_reaches_a_client_that_is_still_uploading(guard, world):
    def refuse(sock):
        sock.recv(1024)
        sock.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        read_all(sock)

    world.serve("small.test", 80, refuse)
    guard.configure(allow=["small.test"])
    assert guard.fetch("http://small.test/", "POST", bytes(16 << 20)).body == b"no"


def test_a_host_service_is_reached_by_its_name_alone(guard, world):
    world.serve("unused.test", 11434, Site(), "127.0.0.1")
    guard.configure(allow=["ollama.host:11434"], boundary={"host_services": {"ollama.host": "127.0.0.1:11434"}})
    assert guard.fetch("http://ollama.host:11434/").status == 200
    assert guard.fetch("http://ollama.host:11435/").status == 403
    assert world.dns.asked == []


def test_the_explicit_proxy_applies_the_same_policy_with_dns_off(guard, world):
    site, decoy = world.site("files.test"), world.site("decoy.test", DECOY)
    guard.configure(allow=["files.test"], network={"dns": {"disabled": True}})

    def status(url, *options):
        return guard.run("curl", "-so/dev/null", "-w%{http_connect} %{http_code}", "-x", PROXY, *options, url).stdout

    with pytest.raises(socket.gaierror):
        connect("files.test", 80)
    assert (status("http://files.test/a"), status("https://files.test/b")) == ("000 200", "200 200")
    assert (status("http://decoy.test/"), status("https://decoy.test/")) == ("000 403", "403 000")
    assert status("http://files.test/", "-HHost: decoy.test") == "000 403"
    assert status("http://files.test/", "-p", "-HHost: decoy.test") == "200 403"
    assert status("https://decoy.test/", "--connect-to", "::files.test:") == "200 000"
    assert status("http://guard.internal/") == "000 200"
    assert [seen.target for seen in site.seen] == ["/a", "/b"]
    assert "decoy.test" not in world.dns.asked and not any(server.connections for server in decoy.servers)


def test_behind_a_company_proxy_nothing_is_resolved_or_dialled_directly(guard, world):
    site, heads = Site(), []

    def proxy(sock):
        head = sock.recv(65536, socket.MSG_PEEK)
        heads.append(head.decode())
        if not head.startswith(b"CONNECT"):
            return site(sock)
        name, port = sock.recv(65536).split()[1].decode().split(":")
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + (b"220 first" if port == "25" else b""))
        return port == "443" and site(world.tls(name).wrap_socket(sock, server_side=True))

    world.serve("proxy.test", 8080, proxy)
    direct = world.site("direct.test", DECOY)
    upstream = {"url": "http://proxy.test:8080", "credential": "PROXY_LOGIN", "no_proxy": ["direct.test"]}
    guard.configure(
        {"l7": INTERCEPT | {"http": [{"host": "ruled.test", "methods": ["GET"]}]}},
        ["files.test", "ruled.test", "direct.test"],
        boundary={"upstream_proxy": upstream},
        proxy_credential="alice:hunter2-hunter2",
    )
    token = base64.b64encode(b"alice:hunter2-hunter2")
    for url in ("https://files.test/", "https://ruled.test/", "http://files.test/plain", "http://direct.test/"):
        response = guard.fetch(url)
        assert response.status == 200 and token not in response.body
    assert read_all(connect("files.test", 25)) == b"220 first"
    asked = [
        "CONNECT files.test:443",
        "CONNECT ruled.test:443",
        "GET http://files.test:80/plain",
        "CONNECT files.test:25",
    ]
    assert [head.partition(" HTTP")[0] for head in heads] == asked
    assert all(f"Proxy-Authorization: Basic {token.decode()}" in head for head in heads)
    assert set(world.dns.asked) == {"proxy.test", "direct.test"} and len(direct.seen) == 1


def test_repeats_are_folded_and_none_is_lost(guard, site):
    client = guard.client("http://files.test")
    for _ in range(200):
        ask(client, "/folded")
    eventually(lambda: sum(event.count for event in guard.found(kind="request", path="/folded")) == 200)
    assert len(guard.found(kind="request", path="/folded")) < 100


def test_no_traffic_passes_while_nobody_reads_the_events(guard, site):
    guard.reading.clear()
    client, numbers = guard.client("http://files.test"), iter(range(100_000))
    eventually(lambda: ask(client, f"/{next(numbers)}/{'a' * 400}").status == 503)
    assert "not being read" in guard.command(b'{"beat": {}}\n').error
    guard.reading.set()
    eventually(lambda: ask(client).status == 200)
    eventually(lambda: {seen.target for seen in site.seen} <= {event.path for event in guard.found(verdict="allow")})
