"""What a guest can learn about a real key from the pieces in which a response reaches it."""

import pytest

from airlock.guard.config import Config
from airlock.guard.messages import Chunk, Response
from airlock.protocol.control import Configure, Secret
from tests.unit.guard.helpers import begin
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

KEY = b"sk-real-9c1d7e55b2a04f6e"
GUARD = {"l7": INTERCEPT, "credentials": [{"name": "main", "from_env": "KEY", "hosts": ["api.test"]}]}
SECRETS = {"main": Secret("placeholder-0123456789", KEY.decode())}
CONFIG = Config(Configure(revision(GUARD, ["api.test:443"]), NO_HOST, secrets=SECRETS))
GRPC = [(b"content-type", b"application/grpc")]


def websocket(message):
    size = len(message)
    length = bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2) if size < 65536 else b"\x7f" + size.to_bytes(8)
    return b"\x82" + length + message


def grpc(message):
    return b"\x00" + len(message).to_bytes(4) + message


FRAMED = [(101, [], websocket), (200, GRPC, grpc)]


def passed(status, headers, *pieces):
    pipeline = begin(CONFIG, "api.test")
    pipeline.depart("")
    pipeline.response_head(Response(status, tuple(headers), None))
    return [chunk.data for piece in pieces for chunk in pipeline.response_body(Chunk(piece))]


@pytest.mark.parametrize(("status", "headers", "frame"), [(200, [], bytes), *FRAMED])
@pytest.mark.parametrize("missing", [0, 1])
def test_a_right_guess_at_the_start_of_the_key_is_treated_like_a_wrong_one(status, headers, frame, missing):
    def shown(guess):
        data = frame(b"is it " + guess + b"." * missing)
        return len(passed(status, headers, data[: len(data) - missing])[0])

    assert shown(b"sk-real-9") == shown(b"sk-real-8")


@pytest.mark.parametrize(("status", "headers", "frame"), FRAMED)
@pytest.mark.parametrize("size", [0, 200, 70_000])
def test_a_whole_message_is_never_held_back_and_a_divided_key_is_masked(status, headers, frame, size):
    first, second = frame(b"a" * size), frame(b"<" + KEY)
    for cut in range(1, len(second)):
        pieces = passed(status, headers, first[:1], first[1:], second[:cut], second[cut:])
        assert b"".join(pieces[:2]) == first
        assert b"".join(pieces[2:]) == frame(b"<" + b"*" * len(KEY))
