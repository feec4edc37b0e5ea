"""HTTP/2 through decrypted hosts: curl and nginx, then peers that stall, reset and break the rules."""

import filecmp
import json
import queue
import random
import threading

import pytest
from h2 import events
from h2.errors import ErrorCodes
from hyperframe.frame import GoAwayFrame

from airlock.guard.io.http2.guest import MAX_RESETS
from airlock.guard.io.http2.link import MAX_STREAMS
from tests.wire.guard import placeholder
from tests.wire.layer7.peer import Client, Peer
from tests.wire.layer7.servers import NGINX, flat_memory, intercept, nginx
from tests.wire.world import DEADLINE, abort, eventually

HOST = "api.test"
URL = f"https://{HOST}"


@pytest.fixture
def files(guard, world, tmp_path):
    """nginx's folder. It ends each connection with GOAWAY at the tenth request."""
    world.dns.records[HOST] = [NGINX]
    intercept(guard, HOST)
    (tmp_path / "small").write_text("small\n")
    with nginx(tmp_path, HOST, "dav_methods PUT; keepalive_requests 10;") as folder:
        yield folder


@pytest.fixture
def site(guard, world):
    """An origin that speaks only HTTP/1.1."""
    intercept(guard, HOST, http=[{"host": HOST, "methods": ["GET", "HEAD", "POST"]}])
    return world.site(HOST)


@pytest.fixture
def origin(guard, world):
    """Gives the origin's end of the next HTTP/2 connection."""
    peers, done = queue.Queue(), threading.Event()
    intercept(guard, HOST)
    world.serve(HOST, 443, lambda sock: (peers.put(Peer(sock, False)), done.wait()), context=world.tls(HOST, ["h2"]))
    yield lambda: peers.get(timeout=DEADLINE)
    done.set()


def logged(folder, count):
    def lines():
        found = (folder / "access.log").read_text().splitlines()
        return len(found) >= count and [line.split() for line in found]

    return eventually(lines)


def test_large_bodies_go_both_ways_in_http2_with_flat_memory(guard, files):
    (source := files / "source").write_bytes(random.Random(0).randbytes(24 << 20))
    with flat_memory(guard):
        put = guard.run("curl", "-sw%{http_code} %{http_version}", "-HExpect: 100-continue", "-T", source, f"{URL}/up")
        guard.run("curl", "-sf", "-o", files / "down", f"{URL}/up", check=True)
    assert put.stdout == "201 2" and filecmp.cmp(source, files / "down", shallow=False)
    assert [line[0] for line in logged(files, 2)] == ["HTTP/2.0"] * 2


def test_head_and_not_modified_keep_their_length_and_have_no_body(guard, files):
    head = guard.run("curl", "-sI", f"{URL}/small", check=True).stdout
    assert head.startswith("HTTP/2 200") and "content-length: 6" in head
    tag = head.partition("etag: ")[2].split()[0]
    assert guard.run("curl", "-sw%{http_code}", f"-HIf-None-Match: {tag}", f"{URL}/small", check=True).stdout == "304"


def test_requests_outlive_the_origins_connections(guard, files):
    assert guard.run("curl", "-s", f"{URL}/small?[1-25]", check=True).stdout == "small\n" * 25
    assert len({line[1] for line in logged(files, 25)}) == 3


def test_a_stream_that_nobody_reads_holds_up_no_other_and_fills_no_memory(guard, files):
    with (files / "huge").open("wb") as huge:
        huge.truncate(1 << 30)
    with flat_memory(guard):
        client = Client(guard, HOST)
        assert client.status(client.ask("/huge")) == 200
        for _ in range(8):
            assert client.until(events.DataReceived, client.ask("/small")).data == b"small\n"


def test_an_upload_goes_no_faster_than_the_origin_takes_it(guard, origin):
    client = Client(guard, HOST)
    stream, sent = client.ask(method="POST", end=False), 0
    client.until(events.RemoteSettingsChanged)
    origin().until(events.RequestReceived)
    for _ in range(40):
        while size := min(client.h2.local_flow_control_window(stream), 16384):
            client.h2.send_data(stream, bytes(size))
            sent += size
        client.h2.ping(bytes(8))
        client.until(events.PingAckReceived)
    assert 1 << 16 < sent < 1 << 20


def test_streams_run_side_by_side_to_an_origin_that_speaks_only_http1(guard, site):
    together = threading.Barrier(20, timeout=DEADLINE)
    site.routes["/wait"] = lambda seen: (together.wait(), seen.reply(b"met\n", headers={"Keep-Alive": "timeout=5"}))
    done = guard.run("curl", "--no-progress-meter", "--parallel", "-w%{stderr}%{http_version}", f"{URL}/wait?[1-20]")
    assert (done.stdout, done.stderr) == ("met\n" * 20, "2" * 20)


def test_cookies_and_trailers_reach_an_http1_origin(guard, site):
    client = Client(guard, HOST)
    stream = client.ask("/", [("cookie", "a=1"), ("cookie", "b=2")], method="POST", end=False)
    client.h2.send_data(stream, b"body", pad_length=9)
    client.h2.send_headers(stream, [("digest", "d")], end_stream=True)
    assert client.status(stream) == 200
    (seen,) = site.seen
    assert (seen.headers["cookie"], seen.body, seen.trailers) == ("a=1; b=2", b"body", {"digest": "d"})


def test_each_stream_is_judged_by_its_own_authority_and_method(guard, site):
    client = Client(guard, HOST)
    streams = [client.ask(), client.ask(authority="decoy.test"), client.ask(method="DELETE"), client.ask()]
    assert [client.status(stream) for stream in streams] == [200, 403, 403, 200]
    assert [seen.headers["host"] for seen in site.seen] == [HOST, HOST]
    assert guard.event(reason="name_mismatch")


def test_limits_and_credentials_are_those_of_http1(guard, site):
    intercept(guard, HOST, {"api": "real-key-51c0ffee"}, {"max_request_bytes": 1000, "max_concurrent_requests": 1})
    shown = guard.run("curl", "-s", "--http2", f"-Hx-api-key: {placeholder('api')}", URL).stdout
    assert site.seen[0].headers["x-api-key"] == "real-key-51c0ffee"
    assert json.loads(shown)["headers"]["x-api-key"] == placeholder("api")
    client = Client(guard, HOST)
    first = client.ask(method="POST", end=False)
    assert client.status(client.ask()) == 429
    client.h2.send_data(first, bytes(1001))
    assert client.status(first) == 413


def test_a_new_policy_ends_only_the_streams_that_it_forbids(guard, site):
    for path in ("/a", "/b"):
        site.routes[path] = lambda seen: seen.start()
    client = Client(guard, HOST)
    kept, ended = client.ask("/a"), client.ask("/b")
    assert (client.status(kept), client.status(ended)) == (200, 200)
    intercept(guard, HOST, http=[{"host": HOST, "paths": ["/a"]}])
    client.until(events.StreamReset, ended)
    next(seen for seen in site.seen if seen.target == "/a").chunk(b"more")
    assert client.until(events.DataReceived, kept).data == b"more"


def test_a_response_that_is_cut_never_ends_as_if_complete(guard, site):
    site.routes["/cut"] = lambda seen: (seen.start(), seen.chunk(b"half"))
    client = Client(guard, HOST)
    stream = client.ask("/cut")
    client.until(events.DataReceived, stream)
    site.seen[0].socket.sendall(b"not a chunk\r\n")
    assert isinstance(client.until(events.StreamReset | events.StreamEnded, stream), events.StreamReset)
    assert client.status(client.ask()) == 200


def test_a_reset_is_passed_on_in_either_direction(guard, origin):
    client = Client(guard, HOST)
    first = client.ask()
    client.flush()
    server = origin()
    server.h2.send_headers(server.until(events.RequestReceived).stream_id, [(":status", "200")])
    server.h2.send_data(1, b"part")
    server.flush()
    assert client.status(first) == 200
    second = client.ask(method="POST", end=False)
    client.flush()
    theirs = server.until(events.RequestReceived).stream_id
    client.h2.reset_stream(second)
    client.flush()
    assert server.until(events.StreamReset, theirs).error_code == ErrorCodes.CANCEL
    server.h2.reset_stream(1)
    server.flush()
    client.until(events.StreamReset, first)


def test_a_stream_finishes_after_the_origins_goaway(guard, origin):
    client = Client(guard, HOST)
    stream = client.ask()
    client.flush()
    server = origin()
    server.until(events.RequestReceived)
    server.flush()
    server.socket.sendall(GoAwayFrame(last_stream_id=1).serialize())
    server.h2.send_headers(1, [(":status", "200")])
    server.h2.send_data(1, b"late", end_stream=True)
    server.flush()
    assert client.until(events.DataReceived, stream).data == b"late"
    client.until(events.StreamEnded, stream)


def test_a_request_that_the_origin_did_not_take_is_marked_safe_to_send_again(guard, origin):
    client = Client(guard, HOST)
    stream = client.ask(method="POST")
    client.flush()
    server = origin()
    server.until(events.RequestReceived)
    server.socket.sendall(GoAwayFrame(last_stream_id=0).serialize())
    assert client.until(events.StreamReset, stream).error_code == ErrorCodes.REFUSED_STREAM


def test_an_answer_stands_when_the_origin_then_stops_the_upload(guard, origin):
    client = Client(guard, HOST)
    stream = client.ask(method="POST", end=False)
    client.flush()
    server = origin()
    server.until(events.RequestReceived)
    server.h2.send_headers(1, [(":status", "413")])
    server.h2.send_data(1, b"too much", end_stream=True)
    server.h2.reset_stream(1, ErrorCodes.NO_ERROR)
    server.flush()
    assert client.status(stream) == 413
    client.until(events.StreamEnded, stream)


@pytest.mark.parametrize(
    "request_",
    [
        {"path": "/ HTTP/1.1\r\nHost: decoy.test\r\n\r\nGET /"},
        {"path": "/a b"},
        {"path": "https://decoy.test/"},
        {"method": "GET /secret HTTP/1.1"},
        {"authority": f"{HOST}@decoy.test"},
        {"headers": [("host", "decoy.test")]},
        {"headers": [("a", "b\r\nc: d")]},
        {"headers": [("a(", "b")]},
        {"headers": [("transfer-encoding", "chunked")]},
        {"headers": [("content-length", "5")], "method": "POST"},
        {"headers": [(f"h{number}", "") for number in range(300)]},
        {"headers": [("bomb", "x" * 4000)] * 20},
    ],
    ids=lambda request: repr(request)[:50],
)
def test_what_http1_would_read_otherwise_ends_the_connection_and_reaches_nobody(guard, site, request_):
    client = Client(guard, HOST)
    client.ask(**request_)
    assert client.until(events.ConnectionTerminated).error_code != ErrorCodes.NO_ERROR
    assert guard.event(reason="bad_request") and not site.seen


def test_streams_past_the_announced_limit_end_the_connection(guard, site):
    client = Client(guard, HOST)
    for _ in range(MAX_STREAMS + 1):
        client.ask(method="POST", end=False)
    assert client.until(events.ConnectionTerminated).error_code == ErrorCodes.PROTOCOL_ERROR


def test_a_flood_of_resets_ends_the_connection_and_a_few_do_not(guard, site):
    client = Client(guard, HOST)
    for _ in range(50):
        client.h2.reset_stream(client.ask())
    assert client.status(client.ask()) == 200
    for _ in range(MAX_RESETS):
        client.h2.reset_stream(client.ask())
    assert client.until(events.ConnectionTerminated).error_code == ErrorCodes.ENHANCE_YOUR_CALM


def test_a_guest_that_vanishes_takes_its_streams_with_it(guard, origin):
    client = Client(guard, HOST)
    client.ask()
    client.flush()
    server = origin()
    server.until(events.RequestReceived)
    abort(client.socket)
    with pytest.raises(OSError, match=r"reset|EOF|no <class"):
        server.until(events.RequestReceived)
