import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.tokens import DEFAULT_OUTPUT, HIDDEN_INPUT, UNBOUNDED, Meter, Reservation, reservation

RESERVED = Reservation(input=1000, output=500)
AWKWARD = 'say "usage": {"total_tokens": 9} \\" } \\'


def document(value):
    return json.dumps(value, indent=1).encode()


def events(*values):
    return b"".join(b"event: x\r\ndata: %s\r\n\r\n" % json.dumps(value).encode() for value in values)


def spent(reply, size=7, status=200, complete=True):
    meter = Meter(RESERVED)
    for start in range(0, len(reply), size):
        meter.feed(reply[start : start + size])
    return meter.spent(status, complete)


START = {"message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 1}}}
CHAT = {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42, "prompt_tokens_details": {"cached_tokens": 5}}
GEMINI = [
    {"candidates": [{"content": {"parts": [{"text": AWKWARD}]}}], "usageMetadata": {"promptTokenCount": 30}},
    {"usageMetadata": {"promptTokenCount": 30, "candidatesTokenCount": 4, "totalTokenCount": 42}},
]
REPLIES = {
    "anthropic": document({"content": [{"text": AWKWARD}], "usage": {"input_tokens": 30, "output_tokens": 12}}),
    "anthropic stream": events(START, {"delta": {"text": AWKWARD}}, {"usage": {"output_tokens": 12}}),
    "anthropic compaction": document(
        {"usage": {"input_tokens": 2, "iterations": [{"input_tokens": 30, "output_tokens": 10}, {"input_tokens": 2}]}}
    ),
    "chat": document({"choices": [{"message": {"content": AWKWARD}}], "usage": CHAT}),
    "chat stream": events({"choices": [{}], "usage": None}, {"choices": [], "usage": CHAT}) + b"data: [DONE]\n\n",
    "responses stream": events(
        {"response": {"usage": None, "text": {}}}, {"response": {"usage": {"input_tokens": 30, "output_tokens": 12}}}
    ),
    "gemini": document(GEMINI[1]),
    "gemini array": document(GEMINI),
    "gemini stream": events(*GEMINI),
}


@pytest.mark.parametrize("size", [1, 2, 3, 7, 64, 10_000])
@pytest.mark.parametrize("name", REPLIES)
def test_the_providers_figure_is_charged_however_the_reply_is_split(name, size):
    assert spent(REPLIES[name], size) == 42


@settings(derandomize=True, max_examples=60, deadline=None)
@given(text=st.text(alphabet='"\\{}:usage \n', max_size=80), size=st.integers(1, 50))
def test_nothing_the_model_says_changes_the_figure(text, size):
    assert spent(events(START, {"delta": {text: text}}, {"usage": {"output_tokens": 12}}), size) == 42


@pytest.mark.parametrize("forged", [1, 10**9])
def test_usage_that_the_guest_had_echoed_is_not_believed(forged):
    echo = [{"name": "usage"}, {"total_tokens": forged, "usage": {"total_tokens": forged}}]
    assert spent(document({"tools": echo, "usage": None})) == RESERVED.tokens
    assert spent(document({"content": echo, "usage": CHAT})) == 42


def test_a_stream_that_omits_usage_costs_its_whole_reservation():
    assert spent(events({"choices": [{"delta": {"content": "hi"}}]}) + b"data: [DONE]\n\n") == RESERVED.tokens


def test_a_stream_cut_short_costs_its_reported_input_and_all_the_output_it_could_have_had():
    assert spent(events(START), complete=False) == 30 + RESERVED.output


def test_a_reply_with_its_output_figures_masked_costs_all_the_output_it_could_have_had():
    masked = {"usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 1}}
    assert spent(document(masked)) == 3 + RESERVED.output


def test_a_request_that_got_no_reply_costs_its_whole_reservation():
    assert spent(b"", status=None, complete=False) == RESERVED.tokens


def test_a_request_that_the_provider_refused_costs_nothing():
    assert spent(document({"error": {"message": "overloaded"}}), status=529) == 0


@pytest.mark.parametrize("opening", [b'{"text": "', b'{"usage": {"a": "', b"{" * 1000])
def test_memory_stays_flat(opening):
    meter, chunk = Meter(RESERVED), b"x" * 65536
    tracemalloc.start()
    meter.feed(opening)
    for _ in range(100):
        meter.feed(chunk)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * len(chunk)


@pytest.mark.parametrize(
    ("body", "output"),
    [
        (b'{"max_tokens": 64}', 64),
        (b'{"max_completion_tokens": 64, "n": 3}', 192),
        (b'{"max_output_tokens": 64}', 64),
        (b'{"generationConfig": {"maxOutputTokens": 64, "candidateCount": 2}}', 128),
        (b'{"max_tokens": 9000, "max_tokens": 1}', 9000),
        (b'{"max_tokens": 1, "max_tokens": null}', DEFAULT_OUTPUT),
        (b'{"metadata": {"max_tokens": 1}}', DEFAULT_OUTPUT),
        (b'{"max_tokens": -5}', DEFAULT_OUTPUT),
        (b"[1]", DEFAULT_OUTPUT),
        (b"\x1f\x8b", DEFAULT_OUTPUT),
        pytest.param(b"[" * 100_000, DEFAULT_OUTPUT, id="deep"),
    ],
)
def test_a_request_reserves_a_token_a_byte_and_its_output_cap(body, output):
    assert reservation("/v1/messages", body, len(body)) == Reservation(len(body) + HIDDEN_INPUT, output)


def test_only_counting_tokens_and_requests_with_no_body_reserve_nothing():
    assert reservation("/v1/messages/count_tokens?beta=true", b"{}", 2).tokens == 0
    assert reservation("/v1/models", b"", 0).tokens == 0
    assert reservation("/v1/messages?/v1/messages/count_tokens", None, 2).output == DEFAULT_OUTPUT


@pytest.mark.parametrize("target", ["/v1/messages/batches", "/v1/%42atches", "/v1beta/models/m:batchGenerateContent"])
def test_a_batch_fits_in_no_budget(target):
    assert reservation(target, b'{"max_tokens": 1}', 17).tokens > UNBOUNDED
