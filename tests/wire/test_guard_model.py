"""A real Guard reads the largest model requests within its memory, and charges streams that a client leaves."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from airlock.guard.inspectors.coding import zstd
from airlock.guard.inspectors.model import MAX_BODY
from airlock.tokens import HIDDEN_PER_SECOND, SECONDS_TO_STOP
from tests.wire.guard import read_all
from tests.wire.models import AUTH, HOST, URL, configure_model, reason_of
from tests.wire.world import DEADLINE, eventually

MEMORY_MAX = 512 << 20  # of Guard's unit
FETCH = b',"tools":[{"type":"web_fetch_20260318","name":"web_fetch"}]}'


def one_string(ending=b"}"):
    """One wide character makes Python keep each of the others in four bytes."""
    return '{"system":"\U0001f600'.encode().ljust(MAX_BODY - len(ending) - 1, b"a") + b'"' + ending


def many_values(ending=b"}"):
    message = b'{"role":"user","content":[{"type":"text","text":"%s"}]},' % (b"word " * 55)
    return b'{"messages":[%s{}]' % (message * (MAX_BODY // len(message) - 1)) + ending


@pytest.mark.parametrize("body", [one_string, many_values])
def test_the_last_bytes_of_the_largest_request_are_judged(guard, world, body):
    model = world.site(HOST)
    guard.start()
    configure_model(guard)
    refused = guard.fetch(URL, "POST", body(FETCH), AUTH)
    assert reason_of(refused) == (403, "model_tool") and model.servers[1].connections == 0
    assert "add web_fetch to guard.model_tools" in json.loads(refused.body)["error"]["message"]
    assert guard.fetch(URL, "POST", zstd.compress(body()), AUTH | {"Content-Encoding": "zstd"}).status == 200
    configure_model(guard, {"model_tools": ["web_fetch"]})
    assert guard.fetch(URL, "POST", iter([body(FETCH)]), AUTH).status == 200
    assert [seen.body for seen in model.seen] == [body(), body(FETCH)]
    assert guard.peak_memory < MEMORY_MAX * 3 // 4


def test_a_client_that_is_still_sending_is_told_why_it_was_refused(guard, world):
    model = world.site(HOST)
    configure_model(guard)
    assert reason_of(guard.fetch(URL, "POST", one_string() + b" ", AUTH)) == (413, "uninspectable")
    early = b'{"container":"a",' + one_string()[1:-99] + b'"}'
    assert reason_of(guard.fetch(URL, "POST", early, AUTH)) == (403, "model_tool") and not model.seen


def test_many_small_requests_that_inflate_to_the_limit_stay_within_guards_memory(guard, world):
    world.site(HOST)
    guard.start()
    configure_model(guard)
    packed, headers = gzip.compress(one_string()), AUTH | {"Content-Encoding": "gzip"}
    with ThreadPoolExecutor(6) as pool:
        statuses = set(pool.map(lambda _: guard.fetch(URL, "POST", packed, headers).status, range(6)))
    assert 200 in statuses <= {200, 429}
    assert guard.peak_memory < MEMORY_MAX * 3 // 4


def leave_after(guard, world, *events):
    """What a stream is charged whose client hangs up once it has these events, while the body goes on."""
    reply = b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)
    world.site(HOST).routes["/v1/messages"] = lambda seen: (seen.start(), seen.chunk(reply), read_all(seen.socket))
    before, client = guard.usage.tokens, guard.client(f"https://{HOST}")
    client.request("POST", "/v1/messages", json.dumps({"model": "m-1", "max_tokens": 128_000, "stream": True}), AUTH)
    with client.getresponse() as response:
        assert response.read(len(reply)) == reply
    client.close()
    eventually(lambda: guard.usage.flows == 0)
    return guard.usage.tokens - before


@pytest.mark.parametrize("budget", [{}, {"budget": {"tokens": 10**9}}])
def test_a_client_that_leaves_at_the_last_event_pays_what_it_says(guard, world, budget):
    configure_model(guard, budget)
    usage = {"input_tokens": 12_000, "input_tokens_details": {"cached_tokens": 11_000}, "output_tokens": 300}
    assert leave_after(guard, world, {"type": "response.completed", "response": {"usage": usage}}) == 12_300
    guard.event(kind="transfer", model="m-1", tokens=12_300, tokens_in=1000, tokens_cached=11_000, tokens_out=300)


def test_a_client_that_interrupts_pays_its_input_and_a_bound_far_below_its_cap(guard, world):
    configure_model(guard, {"budget": {"tokens": 10**9}})
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 900, "output_tokens": 1}}}
    hidden = leave_after(guard, world, start, {"delta": {"text": "a" * 100}}) - 900 - 100
    assert hidden % HIDDEN_PER_SECOND == 0
    assert SECONDS_TO_STOP < hidden // HIDDEN_PER_SECOND <= SECONDS_TO_STOP + DEADLINE
