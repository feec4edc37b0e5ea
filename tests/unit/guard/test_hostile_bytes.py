"""Damaged input is refused or ignored, and raises nothing else."""

import asyncio
import contextlib
import os

import dns.edns
import dns.message
import dns.update
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.guard.config import Config
from airlock.guard.io.dns import Resolver
from airlock.guard.io.http1.parser import Parser
from airlock.guard.refusal import Refusal
from airlock.guard.server import Guard
from airlock.protocol.control import Configure, Secret
from tests.unit.guard.helpers import begin
from tests.unit.guard.new_state import new_state
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

OPTIONS = [dns.edns.ECSOption("203.0.113.0", 24), dns.edns.GenericOption(12, bytes(9)), dns.edns.EDEOption(1, "x")]
QUERIES = [
    dns.message.make_query("a.cdn.test", "A", id=1, options=OPTIONS).to_wire(),
    dns.update.UpdateMessage("cdn.test", id=1).to_wire(),
]
REQUESTS = [
    b"POST /a?key=&b=%5f HTTP/1.1\r\nHost: a.cdn.test:443\r\nAuthorization: Basic eDpwbGFjZWhvbGRlcg==\r\n"
    b"Transfer-Encoding: chunked\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n",
    b"GET https://a.cdn.test/a HTTP/1.0\r\nContent-Length: 01\r\nConnection: keep-alive\r\n\r\na"
    b"CONNECT [::1]:1 HTTP/1.1\r\n\r\n",
]
GUARD = {
    "l7": INTERCEPT | {"http": [{"host": "a.cdn.test", "paths": ["/a"]}]},
    "credentials": [{"name": "main", "from_env": "KEY", "hosts": ["a.cdn.test"]}],
}
SETTINGS = Configure(revision(GUARD, ["*.cdn.test"]), NO_HOST, secrets={"main": Secret("placeholder", "real-value")})
CONFIG = Config(SETTINGS)


def damaged(samples):
    def damage(sample, edits):
        data = bytearray(sample)
        for at, length, new in edits:
            data[at % len(sample) : at % len(sample) + length] = new
        return bytes(data)

    edit = st.tuples(st.integers(0, 255), st.integers(0, 2), st.binary(max_size=2))
    return st.builds(damage, st.sampled_from(samples), st.lists(edit, max_size=3))


def test_a_damaged_query_gets_its_own_answer_or_none(tmp_path):
    async def main():
        guard = Guard(new_state(tmp_path), os.open(os.devnull, os.O_WRONLY))
        guard.configure(SETTINGS)
        resolver = Resolver(guard)

        @settings(max_examples=300)
        @given(damaged(QUERIES))
        def check(wire):
            guard.beat()
            reply = resolver.answer(wire)
            assert reply is None or (reply[:2] == wire[:2] and reply[2] & 0x80)

        check()
        assert dns.message.from_wire(resolver.answer(QUERIES[0])).answer

    asyncio.run(main())


@settings(max_examples=300)
@given(damaged(REQUESTS), st.integers(0, 200))
def test_a_damaged_request_is_refused_or_stays_within_its_rule(data, cut):
    parser = Parser(requests=True)
    for piece in (data[:cut], data[cut:]):
        if not parser.error:
            parser.feed(piece)
    for message in parser.messages:
        fields = message.fields
        authority = fields.framing.get(b"host", b"").decode("latin-1")
        target = message.target.decode("latin-1")
        with contextlib.suppress(Refusal):
            pipeline = begin(CONFIG, "a.cdn.test", message.method, target, fields.headers, authority=authority)
            pipeline.depart("")
            request = pipeline.request
            assert request.target.startswith("/a") and request.authority.lower().startswith("a.cdn.test")
            assert not any(set(name + value) & set(b"\r\n\0") for name, value in request.headers)


def test_a_long_run_of_offers_to_upgrade_is_refused_like_any_other_pipeline():
    offer = b"PUT / HTTP/1.1\r\nConnection:upgrade\r\nUpgrade:a\r\nContent-Length:1\r\n\r\nx"
    parser = Parser(requests=True)
    assert parser.feed(offer * 20) == b"" and [message.pieces for message in parser.messages] == [[b"x"]] * 20
    parser.feed(offer * 900)
    assert "pipelined" in parser.error
