"""A response with one reading is mended, however it is divided, and one with two is refused."""

import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.guard.io.http1 import tidy
from airlock.guard.io.http1.parser import MAX_HEAD, Parser
from airlock.guard.io.http1.tidy import ResponseParser
from tests.unit.guard.test_hostile_bytes import damaged

OK = b"HTTP/1.1 200 OK\r\n"
SIZED, CHUNKED = b"Content-Length: 2\r\n\r\nok", b"Transfer-Encoding: chunked\r\n\r\n"
NOTE = ((b"x-note", b"a b"),)

# Each has the body "ok", and these headers and trailers.
ONE_READING = {
    "repeated length": (OK + b"Content-Length: 2\r\n" + SIZED, (), ()),
    "listed length": (OK + b"Content-Length: 2, 02\r\n\r\nok", (), ()),
    "folded header": (OK + b"X-Note: a\r\n \tb\r\n" + SIZED, NOTE, ()),
    "bare line feeds": (b"HTTP/1.1 200 OK\nX-Note: a b\nContent-Length: 2\n\nok", NOTE, ()),
    "space before a colon": (OK + b"X-Note : a b\r\n" + SIZED, NOTE, ()),
    "control character": (OK + b"X-Note: a\x01b\x7f\r\n" + SIZED, NOTE, ()),
    "name that cannot be written": (OK + b"Bad Name: a\r\nCaf\xe9: b\r\n" + SIZED, (), ()),
    "identity": (OK + b"Transfer-Encoding: identity\r\n" + SIZED, (), ()),
    "no reason": (b"HTTP/1.1 200\r\n" + SIZED, (), ()),
    "loose status line": (b"HTTP/1.1  200  Tr\xe8s\x01bien\r\n" + SIZED, (), ()),
    "untidy interim": (b"HTTP/1.1 103 Hints\nLink: a\n b\n\n" + OK + SIZED, (), ()),
    "offer to upgrade": (OK + b"Upgrade: h2,h2c\r\nConnection: Upgrade\r\n" + SIZED, (), ()),
    "spaces after a size": (OK + CHUNKED + b"1  \r\no\r\n1\t\r\nk\r\n0 \r\n\r\n", (), ()),
    "loose extensions": (OK + CHUNKED + b"1; a = b \r\no\r\n1;\r\nk\r\n0\r\n\r\n", (), ()),
    "chunks with bare line feeds": (OK + CHUNKED + b"1\no\n01\nk\n0\n\n", (), ()),
    "untidy trailer": (OK + CHUNKED + b"2\r\nok\r\n0\r\nX-Note : a\r\n b\r\nContent-Length: 9\r\n\r\n", (), NOTE),
}
TWO_READINGS = {
    "lengths that differ": OK + b"Content-Length: 1\r\n" + SIZED,
    "listed lengths that differ": OK + b"Content-Length: 2, 1\r\n\r\nok",
    "signed length": OK + b"Content-Length: +2\r\n\r\nok",
    "folded length": OK + b"Content-Length: 1\r\n 2\r\n\r\nok",
    "length and chunks": OK + b"Content-Length: 2\r\n" + CHUNKED + b"2\r\nok\r\n0\r\n\r\n",
    "space before a length's colon": OK + b"Content-Length : 1\r\n\r\nok",
    "indented coding": OK + b" Transfer-Encoding: chunked\r\n" + SIZED,
    "control character in a coding": OK + b"Transfer-Encoding: \x0bchunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    "chunked twice": OK + b"Transfer-Encoding: chunked\r\n" + CHUNKED + b"2\r\nok\r\n0\r\n\r\n",
    "chunks in HTTP/1.0": b"HTTP/1.0 200 OK\r\n" + CHUNKED + b"2\r\nok\r\n0\r\n\r\n",
    "bare carriage return": OK + b"X-Note: a\rSet-Cookie: b\r\n" + SIZED,
    "carriage return in the status line": b"HTTP/1.1 200 OK\rSet-Cookie: b\r\n" + SIZED,
    "null": OK + b"X-Note: a\0b\r\n" + SIZED,
    "no colon": OK + b"<html>\r\n" + SIZED,
    "space in a size": OK + CHUNKED + b"0 2\r\nok\r\n0\r\n\r\n",
    "chunk that runs over": OK + CHUNKED + b"1\r\no0\r\n\r\n",
    "empty line for a size": OK + CHUNKED + b"\r\n2\r\nok\r\n0\r\n\r\n",
    "another protocol": b"SSH-2.0-server\r\n",
}


def parsed(*pieces):
    parser = ResponseParser()
    for piece in pieces:
        parser.feed(piece)
    return parser


def divisions(data):
    return (data,), [data[at : at + 1] for at in range(len(data))]


def seen(message):
    return message.status, message.fields.headers, b"".join(message.pieces), message.trailers, message.complete


@pytest.mark.parametrize(("data", "headers", "trailers"), ONE_READING.values(), ids=ONE_READING)
def test_a_response_with_one_reading_is_mended_and_so_is_the_next(data, headers, trailers):
    for pieces in divisions(data + b"\r\n" + data):
        parser = parsed(*pieces)
        assert (parser.error, parser.between) == ("", True)
        final = [seen(message) for message in parser.messages if message.status >= 200]
        assert final == [(200, headers, b"ok", trailers, True)] * 2


@pytest.mark.parametrize("data", TWO_READINGS.values(), ids=TWO_READINGS)
def test_a_response_with_two_readings_is_refused(data):
    for pieces in divisions(data):
        parser = parsed(*pieces)
        assert parser.error and not any(message.complete for message in parser.messages)


@pytest.mark.parametrize(
    "name",
    [name for name, (data, *_) in ONE_READING.items() if data.startswith(OK) and name != "offer to upgrade"],
)
def test_the_same_fault_in_a_request_is_refused(name):
    parser = Parser(requests=True)
    parser.feed(ONE_READING[name][0].replace(OK, b"POST / HTTP/1.1\r\n"))
    assert parser.error and not any(message.complete for message in parser.messages)


def test_a_body_is_left_as_it_is_and_never_waits():
    body = b"a\n b\r\n\r\n0 \r\n"
    for head in (b"\r\n", b"Content-Length: 99\r\n\r\n", CHUNKED + b"99\r\n"):
        assert parsed(OK + head + body).messages[0].pieces == [body]


def test_what_follows_an_upgrade_is_given_back():
    head = b"HTTP/1.1 101 Switching\nConnection: upgrade\nUpgrade: websocket\n\n"
    assert ResponseParser().feed(head + b"\r\n\x81\x00") == b"\r\n\x81\x00"


@pytest.mark.parametrize("start", [OK + b"A: ", OK + CHUNKED + b"1;", OK + CHUNKED + b"0\r\nA: "])
def test_what_is_held_back_is_bounded(start):
    assert not parsed(start + b"a" * (MAX_HEAD // 2)).error
    assert "longer than" in parsed(start, b"a" * MAX_HEAD).error


def test_a_flood_of_responses_is_bounded():
    parser = parsed((OK + SIZED) * 5000)
    assert parser.error and len(parser.messages) < 100


@settings(max_examples=300)
@given(damaged([data for data, *_ in ONE_READING.values()]), st.integers(0, 100))
def test_a_damaged_response_reads_the_same_however_it_is_divided_and_breaks_no_line(data, cut):
    whole, divided = parsed(data), parsed(data[:cut], data[cut:])
    assert list(map(seen, whole.messages))[:1] == list(map(seen, divided.messages))[:1]
    for message in whole.messages:
        assert not any(set(name + value) & set(b"\r\n\0") for name, value in message.fields.headers + message.trailers)


@settings(max_examples=300)
@given(damaged([OK + b"X-Note: a b\r\nContent-Encoding: br\r\n" + end for end in (SIZED, CHUNKED + b"0\r\n\r\n")]))
def test_a_head_that_is_passed_as_it_is_reads_as_it_would_if_it_were_rewritten(data):
    passed = parsed(data)
    with mock.patch.object(tidy, "_PLAIN_HEAD", re.compile(b"(?!)")):
        rewritten = parsed(data)
    assert list(map(seen, passed.messages)) == list(map(seen, rewritten.messages))
    assert bool(passed.error) == bool(rewritten.error)
