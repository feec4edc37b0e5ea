import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.tokens import HIDDEN_PER_SECOND, SECONDS_TO_STOP, Meter, Reservation, Spent

RESERVED = Reservation(input=1000, output=500)
AWKWARD = 'say "usage": {"total_tokens": 9} \\" } \\'


def document(value):
    return json.dumps(value, indent=1).encode()


def events(*values):
    return b"".join(b"event: x\r\ndata: %s\r\n\r\n" % json.dumps(value).encode() for value in values)


def read(reply, size=7, reserved=RESERVED):
    meter = Meter(reserved)
    for start in range(0, len(reply), size):
        meter.feed(reply[start : start + size])
    return meter


def spent(reply, size=7, status=200, complete=True):
    return read(reply, size).spent(status, complete).tokens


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


def test_a_reply_that_omits_usage_costs_its_whole_reservation():
    assert spent(events({"choices": [{"delta": {"content": "hi"}}]}) + b"data: [DONE]\n\n") == RESERVED.tokens


def test_a_reply_that_may_go_on_costs_its_reported_input_and_all_the_output_it_could_have_had():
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


STREAM = Reservation(input=50_000, output=128_000, streams=1)
LAST_EVENTS = {
    "anthropic": [START, {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 12}}],
    "responses": [{"response": {"usage": {"input_tokens": 30, "output_tokens": 12}}, "type": "response.completed"}],
    "chat": [{"choices": [{"finish_reason": "stop"}]}, {"choices": [], "usage": CHAT}],
    "gemini": [
        GEMINI[0],
        {"candidates": [{"content": {"parts": [{"text": "a"}]}, "finishReason": "STOP"}]} | GEMINI[1],
    ],
}
UNFINISHED = {"message": {"stop_reason": None, "stop_sequence": None} | START["message"]}


def interrupted(reply, seconds=0, size=7, reserved=STREAM, status=200):
    return read(reply, size, reserved).spent(status, False, seconds).tokens


def hidden(seconds):
    return HIDDEN_PER_SECOND * (seconds + SECONDS_TO_STOP)


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("name", LAST_EVENTS)
def test_the_last_event_settles_a_stream_whose_body_has_not_ended(name, size):
    reply = events(*LAST_EVENTS[name])
    assert interrupted(reply, 60, size) == 42
    assert interrupted(reply.rstrip()[:-1], 60, size) >= 30 + hidden(60), "but not before it is whole"


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize(
    "shown",
    [
        lambda text: {"delta": {"type": "text_delta", "text": text}},
        lambda text: {"delta": {"type": "input_json_delta", "partial_json": text}},
        lambda text: {"type": "response.output_text.delta", "delta": text},
        lambda text: {
            "choices": [{"delta": {"tool_calls": [{"function": {"arguments": text}}]}, "finish_reason": None}]
        },
        lambda text: {"candidates": [{"content": {"parts": [{"text": text}]}}]},
    ],
)
def test_an_interrupted_stream_costs_its_input_what_it_showed_and_what_it_had_time_to_hide(shown, size):
    charged = interrupted(events(UNFINISHED, *[shown("a" * 20)] * 100, shown("a" * 8000)), 4.5, size)
    assert 0 <= charged - (30 + 10_000 + hidden(5)) <= 300


def test_a_stream_that_is_interrupted_before_any_reply_costs_the_bound_on_its_input():
    assert interrupted(b"", 3, status=None) == STREAM.input + hidden(3)


def test_each_of_several_answers_has_its_own_bound_and_none_passes_the_cap():
    assert interrupted(events(UNFINISHED), 3, reserved=replace(STREAM, streams=8)) == 31 + 8 * hidden(3)
    assert interrupted(events(UNFINISHED), 3600) == 30 + STREAM.output


def test_neither_an_echo_nor_a_stop_that_the_model_goes_on_from_settles_anything():
    echoed = {"response": {"metadata": {"stop_reason": "a", "type": "response.completed"}}}
    assert interrupted(events(echoed, START)) > hidden(0)
    assert interrupted(events(*LAST_EVENTS["anthropic"], {"delta": {"text": "more"}})) > hidden(0)


@pytest.mark.parametrize(
    "usage",
    [
        {"usage": {"input_tokens": 4, "cache_creation_input_tokens": 6, "cache_read_input_tokens": 20}},
        {"usage": {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 20}}},
        {"usage": {"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 20}}},
        {"usageMetadata": {"promptTokenCount": 27, "toolUsePromptTokenCount": 3, "cachedContentTokenCount": 20}},
    ],
)
def test_cached_input_is_told_apart_and_counted_once(usage):
    reply = events(usage, {"usage": {"output_tokens": 12}})
    assert read(reply).spent(200, True) == Spent(tokens=42, tokens_in=10, tokens_cached=20, tokens_out=12)


def test_a_gateway_that_reports_the_cache_in_two_ways_is_not_charged_twice():
    usage = CHAT | {"cache_read_input_tokens": 5}
    assert read(document({"usage": usage})).spent(200, True) == Spent(42, 25, 5, 12)


@pytest.mark.parametrize("text", ["", "a" * 4000])
def test_a_stream_that_ends_in_an_error_is_charged_as_interrupted(text):
    reply = events(START, *[{"delta": {"text": text}}] * bool(text), {"type": "error"})
    assert read(reply, 10_000, STREAM).spent(200, True, 60).tokens == 30 + (len(text) or 1) + hidden(60)
