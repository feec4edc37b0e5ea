"""With no hosts and paths, no disguise hides a call and other traffic goes on."""

import gzip
import json
import random
import zlib

import pytest

from airlock.guard.inspectors import calls
from airlock.guard.messages import Chunk
from tests.unit.inspectors.helpers import FORM, GRAPHQL, HOST, JSON, MCP, Route, call

ROUTE = Route(mcp=MCP, graphql=GRAPHQL)
BOUND = 1 << 16
PAIRS = {
    "mcp_tool": (json.dumps(call("search")), json.dumps(call("deploy"))),
    "graphql_field": tuple(json.dumps({"query": f"query ReadRepo {{ {field} }}"}) for field in ("viewer", "secrets")),
}
MULTIPART = {"content-type": "multipart/form-data; boundary=b"}
NOISE = random.Random(0).randbytes(8 * BOUND)
each_protocol = pytest.mark.parametrize("reason", PAIRS)


@pytest.fixture(autouse=True)
def small_bound(monkeypatch):
    monkeypatch.setattr(calls, "MAX_HELD", BOUND)


def part(disposition, content):
    return b"--b\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (disposition, content)


DISGUISES = {
    **{name: (JSON, lambda text, name=name: text.encode(name)) for name in ("utf-8-sig", "utf-16", "utf-32")},
    **{name: (JSON, lambda text, name=name: text.encode(name)) for name in ("utf-16-be", "utf-16-le", "utf-32-be")},
    **{kind: ({"content-type": kind}, str.encode) for kind in ("text/plain", "image/png", FORM["content-type"])},
    "no type": ({}, str.encode),
    "blanks": (JSON, lambda text: b" \r\n\t" * 100 + text.encode()),
    "gzip": (JSON | {"content-encoding": "GZIP"}, lambda text: gzip.compress(text.encode("utf-16"))),
    "deflate": (JSON | {"content-encoding": "identity, deflate"}, lambda text: zlib.compress(text.encode())),
}


@each_protocol
@pytest.mark.parametrize("piece", [1, BOUND])
@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_call_is_checked_in_any_type_and_encoding(reason, disguise, piece):
    headers, encode = DISGUISES[disguise]
    good, bad = (ROUTE.send(encode(text), piece, headers=headers) for text in PAIRS[reason])
    assert (good.reason, bad.reason, bad.forwarded) == ("allowed", reason, None)


@each_protocol
def test_a_call_labelled_as_grpc_never_reaches_the_server(reason):
    outcome = ROUTE.send(PAIRS[reason][1], 1, headers={"content-type": "application/grpc"})
    assert (outcome.reason, outcome.forwarded) == (reason, b"")


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (JSON | {"content-encoding": "br"}, b"\x0b\x02\x80{}\x03"),
        (JSON | {"content-encoding": "gzip, gzip"}, gzip.compress(gzip.compress(b"{}"))),
        (JSON | {"content-encoding": "gzip"}, b"{}"),
        (JSON | {"content-encoding": "gzip"}, gzip.compress(b" ") + gzip.compress(b"{}")),
        (JSON | {"content-encoding": "gzip"}, gzip.compress(b" " * (200 * BOUND) + b"{}")),
        (FORM | {"content-encoding": "gzip"}, gzip.compress(b"a=1")),
        ({"content-type": "application/json; charset=utf-7"}, b"+AHs-}"),
        ([*JSON.items(), ("content-type", 'text/plain;Charset="cp500"')], "{}".encode("cp500")),
    ],
    ids=["brotli", "gzip twice", "not gzip", "two members", "bomb", "form", "utf-7", "ebcdic"],
)
def test_a_body_that_cannot_be_decoded_is_refused(headers, body):
    outcome = ROUTE.send(body, headers=headers)
    assert (outcome.reason, outcome.forwarded) == ("uninspectable", None)


@each_protocol
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("spell", [str, str.upper, lambda text: text.replace("r", "\\u0072").replace('":', '" \n\n :')])
def test_a_call_padded_past_the_bound_never_arrives(reason, encoding, spell):
    text = '{"pad":"' + "x" * 2 * BOUND + '",' + spell(PAIRS[reason][1][1:])
    for piece in (997, BOUND):
        outcome = ROUTE.send(text.encode(encoding), piece)
        assert outcome.reason == "uninspectable"
        assert b"tools" not in outcome.forwarded.replace(b"\0", b"").lower()
        assert len(outcome.forwarded) < len(text.encode(encoding))


def test_a_marker_is_found_wherever_pieces_end():
    for shift in range(24):
        body = '{"pad":"' + "x" * (2 * BOUND - shift - 8) + '","\\u0071uery"  : "{a}"}'
        assert ROUTE.send(body).reason == "uninspectable"


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (FORM, b"pad=" + b"x" * 2 * BOUND + b"&%71uery=%7Bsecrets%7D"),
        (JSON, b" " * 2 * BOUND + PAIRS["mcp_tool"][1].encode()),
        ({"content-type": "text/plain"}, b"#" * 2 * BOUND + b"\n{secrets}"),
        ({"content-type": "text/plain"}, b"query ReadRepo {" + b" " * 2 * BOUND + b"secrets}"),
        (MULTIPART, part(b'name="operations"', PAIRS["graphql_field"][1].encode())),
        (MULTIPART, part(b'name="f"', NOISE) + part(b"NAME = query", b"{secrets}")),
        (MULTIPART, part(b'name="qu\\ery"', b"{secrets}")),
        (MULTIPART, part(b"name*=utf-8''%71uery", b"{secrets}")),
    ],
    ids=["form", "blanks", "comment", "document", "operations", "late part", "escaped name", "encoded name"],
)
def test_a_call_in_a_body_that_cannot_be_parsed_is_refused(headers, body):
    assert ROUTE.send(body, headers=headers).reason == "uninspectable"


ROWS = json.dumps([{"method": "GET", "query": {"a": 1}, "note": 'say "query": "x"'}] * 8000).encode()


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"content-type": "application/octet-stream"}, NOISE),
        ({"content-type": "application/octet-stream"}, bytes(8 * BOUND)),
        ({"content-type": "text/csv"}, b'a,"query":"x"\n' * BOUND),
        ({"content-type": "application/x-git-receive-pack-request"}, b"0000PACK" + NOISE),
        ({"content-type": "application/x-tar", "content-encoding": "gzip"}, gzip.compress(bytes(200 * BOUND))),
        (FORM, NOISE),
        (MULTIPART, part(b'name="file"; filename="query"', NOISE + b'<input name="query">')),
        (JSON, ROWS),
        (JSON | {"content-encoding": "gzip"}, gzip.compress(json.dumps(NOISE.hex().split("0")).encode())),
        (JSON, b'{"index":{}}\n{"query":{"match_all":{}}}\n' * 8000),
    ],
    ids=["binary", "zeros", "text", "push", "archive", "curl's type", "multipart", "json", "gzip json", "json lines"],
)
def test_a_large_upload_streams_unchanged(headers, body):
    outcome = ROUTE.send(body, 4096, headers=headers)
    assert outcome.reason == "allowed"
    assert outcome.most_held <= BOUND


@pytest.mark.parametrize("length", [0, 1, 0x20, 0x7B, 0x2000, 0x7B00, 0x7B22, 0x10000])
def test_grpc_is_not_held_back(length):
    pipeline = ROUTE.begin(headers={"content-type": "application/grpc"})
    message = b"\0" + length.to_bytes(4) + bytes(length)
    assert [pipeline.request_body(Chunk(data)) for data in (b"", message)] == [Chunk(b""), Chunk(message)]


def test_only_a_push_that_the_git_rules_read_is_taken_for_binary():
    route = Route(mcp=MCP, graphql=GRAPHQL, git=[{"host": HOST, "repository": "app", "push": ["refs/heads/a"]}])
    push, body = {"target": "/app.git/git-receive-pack"}, b"0000000000000000=1&query={secrets}"
    assert route.send(body, 4, **push).most_held == 0
    refused = (route.send(body), route.send(body, headers=FORM, **push))
    assert [outcome.reason for outcome in refused] == ["graphql_operation"] * 2


@pytest.mark.parametrize("text", ["# Notes\nquery: all\n", "// x\nconst a = {query: 'b'}", "type A = { b: 1 }"])
def test_a_file_that_only_mentions_a_query_passes(text):
    assert ROUTE.send(text, method="PUT", headers={"content-type": "text/plain"}).reason == "allowed"


def test_a_body_of_very_many_parts_is_searched_and_not_parsed(monkeypatch):
    monkeypatch.setattr(calls, "MAX_PARTS", 100)
    reasons = [ROUTE.send(body).reason for body in ([{}] * 200, call("search", rows=[{}] * 200))]
    assert reasons == ["allowed", "uninspectable"]


def test_a_declared_route_says_that_a_call_is_too_large():
    outcome = Route(mcp=MCP | {"paths": ["/api"]}).send(call("search", text="x" * BOUND))
    assert (outcome.refusal.status, outcome.forwarded) == (413, None)
