"""An HTTP/2 origin's header blocks are mended as HTTP/1.1's are."""

import contextlib

import pytest
from h2 import events
from hyperframe.frame import DataFrame, HeadersFrame

from tests.wire.layer7.peer import Client, Peer
from tests.wire.models import HOST, KEY, PLACEHOLDER, URL, configure_model


@pytest.fixture
def answered(guard, world):
    """What curl shows when the origin answers "ok" with these headers. h2 would not send them all."""

    def ask(*headers):
        def talk(sock):
            peer = Peer(sock, False)
            stream = peer.until(events.StreamEnded).stream_id
            block = peer.h2.encoder.encode([(":status", "200"), *headers])
            frames = HeadersFrame(stream, block, flags=["END_HEADERS"]), DataFrame(stream, b"ok", flags=["END_STREAM"])
            peer.flush()
            sock.sendall(b"".join(frame.serialize() for frame in frames))
            with contextlib.suppress(ConnectionError):
                peer.until(events.ConnectionTerminated)

        world.serve(HOST, 443, talk, context=world.tls(HOST, ["h2"]))
        configure_model(guard)
        return guard.run("curl", "-sSi", "--http2", "-d{}", f"-Hx-api-key: {PLACEHOLDER}", URL).stdout

    return ask


def test_fields_with_one_reading_are_mended_and_then_searched_for_the_key(answered):
    lengths = ("content-length", "2 "), ("content-length", "2, 2")
    shown = answered(("x-echo", f"\t{KEY} "), ("X-Upper", "a\x01b"), ("connection", "close"), ("a(", "b"), *lengths)
    assert shown.startswith("HTTP/2 200") and shown.endswith("\n\nok")
    assert f"\nx-echo: {PLACEHOLDER}\nx-upper: a b\n" in shown and "close" not in shown and "a(" not in shown


@pytest.mark.parametrize(
    "header",
    [("content-length", "2, 1"), ("content-length ", "1"), ("a", "b\r\nc: d"), ("transfer-encoding", "chunked")],
)
def test_a_field_with_two_readings_is_refused(answered, header):
    assert answered(header).startswith("HTTP/2 502")


def test_a_guests_value_that_ends_in_a_space_is_still_refused(guard, world):
    site = world.site(HOST)
    configure_model(guard)
    client = Client(guard, HOST)
    client.ask(headers=[("a", "b ")])
    assert client.until(events.ConnectionTerminated).error_code and not site.seen
