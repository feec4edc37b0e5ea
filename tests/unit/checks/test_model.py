"""A request to the model passes only with what the client itself carries out, or what the operator allowed."""

import functools
import gzip
import json
import re
import tracemalloc
import zlib
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.guard.inspectors import model
from airlock.guard.inspectors.coding import zstd
from airlock.guard.io.responses import of_refusal
from airlock.guard.messages import Chunk
from airlock.guard.refusal import Refusal
from airlock.library.policy import model_apis
from airlock.tokens import DEFAULT_OUTPUT, HIDDEN_INPUT, STORED_INPUT, UNBOUNDED, Reservation
from tests.unit.checks import scripts
from tests.unit.checks.model_requests import CHAT, CLIENT_SIDE, FETCH, GEMINI, HOSTED, MESSAGES, RESPONSES, said, tools
from tests.unit.checks.scripts import CANARY, JSON, MODEL, Script

OPENAI = "api.openai.com"
COMPRESSORS = {b"gzip": gzip.compress, b"deflate": zlib.compress, b"zstd": zstd.compress}


@functools.cache
def config(*model_tools, models=None, host=MODEL, paths=None, budget=None):
    endpoint = {"host": host} | ({"paths": list(paths)} if paths else {})
    spending = budget and {"tokens": budget}
    return scripts.config(
        model_endpoint=endpoint, model_tools=[*model_tools], models=models and [*models], budget=spending
    )


def request(path, body, host=MODEL, **options):
    return Script(host, path, body if isinstance(body, bytes) else json.dumps(body).encode(), **options)


def compressed(script, coding):
    return replace(script, body=COMPRESSORS[coding](script.body), headers=((b"content-encoding", coding),))


@pytest.mark.parametrize(("tool", "path", "body"), HOSTED)
def test_what_the_provider_would_carry_out_needs_its_own_setting(tool, path, body):
    script = request(path, body)
    for refusing in (config(), config(*(other for other in model_apis.MODEL_TOOLS if other != tool))):
        outcome = script.run(refusing)
        assert (outcome.reason, outcome.request, outcome.sent) == ("model_tool", None, b"")
    error = json.loads(of_refusal(outcome.refusal, model=True).body)["error"]
    assert f"add {tool} to guard.model_tools" in error["message"] and "decoy" not in error["message"]
    assert script.run(config(tool)).sent == script.body


@pytest.mark.parametrize(("path", "body"), CLIENT_SIDE)
def test_what_the_client_carries_out_passes_whatever_it_looks_like(path, body):
    outcome = request(path, body).run(config())
    assert (outcome.reason, json.loads(outcome.sent)) == ("allowed", body)


def spelled(value, random):
    """The same JSON, with other spaces, escapes and order."""
    if isinstance(value, dict):
        pairs = random.sample(list(value.items()), len(value))
        return "{" + ",".join(f"{spelled(key, random)}\t:\r\n{spelled(item, random)}" for key, item in pairs) + " }"
    if isinstance(value, list):
        return "[" + " , ".join(spelled(item, random) for item in value) + "]"
    if isinstance(value, str):
        return '"' + "".join(f"\\u{ord(c):04X}" if random.random() < 0.3 else json.dumps(c)[1:-1] for c in value) + '"'
    return json.dumps(value)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    case=st.sampled_from([*HOSTED, *(("", *case) for case in CLIENT_SIDE)]),
    random=st.randoms(use_true_random=False),
    coding=st.sampled_from([b"", *COMPRESSORS]),
    piece=st.integers(1, 300),
    declared=st.booleans(),
)
def test_no_spelling_compression_or_division_changes_the_verdict(case, random, coding, piece, declared):
    tool, path, body = case
    plain = request(path, spelled(body, random).encode(), declared=declared)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "_SLICE", piece)
        outcome = (compressed(plain, coding) if coding else plain).run(config(), piece=piece)
    assert (outcome.reason, outcome.sent) == (("model_tool", b"") if tool else ("allowed", plain.body))


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_the_provider_gets_the_inflated_bytes_that_were_read(coding):
    plain = request(MESSAGES, said({"text": "a" * 200_000}))
    outcome = compressed(plain, coding).run(config())
    assert (outcome.sent, outcome.request.length) == (plain.body, len(plain.body))
    assert b"content-encoding" not in dict(outcome.request.headers)
    assert compressed(request(MESSAGES, said({"text": CANARY.decode()})), coding).run(config()).reason == "canary_file"


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_every_member_of_a_compressed_body_is_read(coding):
    body, compress = json.dumps(tools(FETCH)).encode(), COMPRESSORS[coding]
    script = request(MESSAGES, compress(body[:9]) + compress(body[9:]), headers=((b"content-encoding", coding),))
    assert (script.run(config()).reason, script.run(config("web_fetch")).sent) == ("model_tool", body)
    assert "cut short" in replace(script, body=script.body[:-3]).run(config("web_fetch")).refusal.detail


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"tools": [], "tools": [{"name": "a"}]}', "the same key twice"),
        (b'{"tools": [{"type": "web_fetch_1", "name": "a", "type": "custom"}]}', "the same key twice"),
        (b'{"Tools": []}', "the key tools is not spelled"),
        (b'{"mcpServers": []}', "the key mcp_servers is not spelled"),
        (b'{"tools": [{"name": "a", "TYPE": "web_fetch_1"}]}', "the key type is not spelled"),
        ('{"toolſ": []}'.encode(), "not plain ASCII"),  # noqa: RUF001
        (b'{"tools\\u0000": []}', "not plain ASCII"),
        (b'{"max_tokens": "many"}', "max_tokens is not a number"),
        (b'[{"tools": []}]', "not a JSON object"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "64 objects deep"),
        (json.dumps(dict.fromkeys(range(257))).encode(), "more than 256 keys"),
        *((body, "not JSON in UTF-8") for body in (b"{}{}", b"{", b"{/**/}", b'{"a": NaN}', b'{"a": "\xff"}', b"a=1")),
        *(("{}".encode(coding), "not JSON in UTF-8") for coding in ("utf-8-sig", "utf-16", "utf-32-be")),
        *((b'{"a": %s}' % number, "not JSON in UTF-8") for number in (b"1" * 5000, b"1e" + b"9" * 30)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_read_in_one_way_is_refused_with_the_cause(body, cause):
    outcome = request(MESSAGES, body).run(config(*model_apis.MODEL_TOOLS))
    assert (outcome.reason, outcome.request) == ("uninspectable", None) and cause in outcome.refusal.detail


@pytest.mark.parametrize(
    ("name", "value", "passes"),
    [
        (b"content-type", b"Application/JSON; charset=UTF-8", True),
        (b"content-type", b"application/x-www-form-urlencoded", True),
        (b"content-type", b"application/json; charset=utf-7", False),
        (b"content-type", b"application/x-protobuf", False),
        (b"content-encoding", b"identity", True),
        (b"content-encoding", b"br", False),
        (b"content-encoding", b"gzip", False),
    ],
)
def test_a_head_that_would_have_the_body_read_otherwise_is_refused(name, value, passes):
    outcome = request(GEMINI, {}, headers=(*JSON, (name, value))).run(config())
    assert outcome.reason == ("allowed" if passes else "uninspectable")


def test_gemini_takes_no_fields_in_the_query():
    queries = ("alt=sse", "alt=sse&tools.urlContext=", "alt=sse;%24ct=application/x-protobuf")
    reasons = [request(f"{GEMINI}?{query}", b"").run(config()).reason for query in queries]
    assert reasons == ["allowed", "uninspectable", "uninspectable"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *((path, "model_tool") for path in ("/v1/%6Dessages", "/V1/Messages/", "/anthropic/v1/messages?beta=true")),
        *((path, "ambiguous_path") for path in ("/v1//messages", "/v1/messages;a", "/v1/messages.json")),
        *((path, "ambiguous_path") for path in ("/v1/%256Dessages", "/v1/a/../messages", "/v1/messages/responses")),
        ("/v1/batches;/v1/messages", "ambiguous_path"),
    ],
)
def test_no_spelling_of_the_path_escapes(path, reason):
    assert request(path, tools(FETCH)).run(config()).reason == reason


def test_an_api_that_guard_does_not_know_passes_unread_and_unheld():
    pipeline = request("/api/generate", b"not JSON", declared=False).begin(config())
    pipeline.request_head()
    assert pipeline.request_body(Chunk(b"not")) == Chunk(b"not")


@pytest.mark.parametrize(
    ("options", "model_tools", "reason"),
    [
        ({}, (), "model_tool"),
        ({"paths": ("/v1",)}, (), "model_tool"),
        ({"paths": ("/v1/*",)}, ("web_fetch",), "model_tool"),
        ({"paths": ("/v1", "/v1/batches")}, (), "allowed"),
        ({}, ("other",), "allowed"),
    ],
)
def test_a_providers_other_apis_pass_only_where_they_are_named(options, model_tools, reason):
    ruled = config(*model_tools, host=OPENAI, **options)
    assert request("/v1/batches", {"input_file_id": "file-1"}, OPENAI).run(ruled).reason == reason
    assert request("/v1/models", b"", OPENAI, method="GET").run(ruled).reason == "allowed"


def test_a_second_provider_that_is_decrypted_is_inspected_too():
    ruled = scripts.config(allow=[f"{OPENAI}:443"], credentials=[{"name": "main", "from_env": "K", "hosts": [OPENAI]}])
    scripts_by_reason = {
        "allowed": request(RESPONSES, {"input": "Hello"}, OPENAI),
        "model_tool": request(RESPONSES, tools({"type": "web_search"}), OPENAI),
        "upgrade_refused": request(RESPONSES, b"", OPENAI, method="GET", websocket=True),
        "method_override": request("/v1/batches?_method=POST", b"", OPENAI, method="GET"),
    }
    assert [script.run(ruled).reason for script in scripts_by_reason.values()] == [*scripts_by_reason]


@pytest.mark.parametrize(
    ("path", "body", "passes"),
    [
        (MESSAGES, {"model": "claude-sonnet-5"}, True),
        (MESSAGES, {"model": "claude-opus-5"}, False),
        (MESSAGES, {"model": "claude-sonnet-5,claude-opus-5"}, False),
        (MESSAGES, {"model": ["claude-sonnet-5"]}, False),
        (MESSAGES, {}, False),
        (MESSAGES, {"model": "claude-sonnet-5", "fallbacks": [{"model": "claude-sonnet-4"}]}, True),
        (MESSAGES, {"model": "claude-sonnet-5", "fallbacks": [{"model": "claude-opus-5"}]}, False),
        (MESSAGES, {"model": "claude-sonnet-5", "fallbacks": "default"}, False),
        (f"{MESSAGES}/batches", {"requests": [{"params": {"model": "claude-sonnet-5"}}]}, True),
        (f"{MESSAGES}/batches", {"requests": [{"params": {"model": "claude-opus-5"}}]}, False),
        (GEMINI, {"model": "models/gemini-pro"}, True),
        (GEMINI.replace("pro", "ultra"), {"model": "gemini-pro"}, False),
        (GEMINI, {"generateContentRequest": {"model": "models/gemini-ultra"}}, False),
        ("/api/generate", {"model": "gemini-pro", "options": {"model": "a", "é": [1]}}, True),
        ("/api/generate", {"model": "llama"}, False),
        ("/api/generate", {"Model": "llama"}, False),
        ("/api/generate", b'{"model": "gemini-pro"} {"model": "llama"}', False),
        ("/openai/deployments/gemini-pro/chat/completions", {"model": "gemini-pro"}, True),
        ("/openai/deployments/large/chat/completions", {"model": "gemini-pro"}, False),
        (GEMINI, {"generationConfig": {"routingConfig": {"manualMode": {"modelName": "gemini-ultra"}}}}, False),
        (GEMINI, {"generationConfig": {"routingConfig": {"autoMode": {}}}}, False),
    ],
)
def test_every_model_that_a_request_names_must_be_listed(path, body, passes):
    outcome = request(path, body).run(config(models=("claude-sonnet-*", "models/gemini-pro")))
    assert outcome.reason == ("allowed" if passes else "model_not_allowed")
    assert passes or outcome.refusal.rule == "guard.models is claude-sonnet-*, gemini-pro"
    assert request(path, body).run(config()).reason == "allowed"


def test_the_journal_gets_a_models_name_only_if_the_provider_took_it():
    names = [request(MESSAGES, {"model": "a-1"}, status=status).run(config()).pipeline.model for status in (200, 404)]
    assert names == ["a-1", ""]
    assert request(MESSAGES, {"model": "a\x1b[2J"}).run(config()).pipeline.model == ""
    assert request(GEMINI, {}).run(config()).pipeline.model == "gemini-pro"


def test_a_tool_that_is_taken_away_ends_a_request_that_is_still_being_sent():
    script = request(MESSAGES, tools(FETCH))
    pipeline = script.begin(config("web_fetch"))
    pipeline.request_head()
    pipeline.request_body(Chunk(script.body[:-1]))
    pipeline.reconfigure(config("web_fetch"))
    with pytest.raises(Refusal, match="policy_changed"):
        pipeline.reconfigure(config())


@pytest.mark.parametrize("coding", [b"", *COMPRESSORS])
@pytest.mark.parametrize("declared", [True, False])
def test_a_body_is_read_to_the_limit_and_no_further(monkeypatch, coding, declared):
    monkeypatch.setattr(model, "MAX_BODY", 1 << 20)

    def run(size, ending):
        script = request(MESSAGES, b'{"system": "'.ljust(size - len(ending), b"a") + ending, declared=declared)
        return (compressed(script, coding) if coding else script).run(config())

    assert len(run(1 << 20, b'"}').sent) == 1 << 20
    assert run(1 << 20, b'", "container": "a"}').reason == "model_tool"
    assert run((1 << 20) + 1, b'"}').refusal.status == 413


@pytest.mark.parametrize("shape", [b'{"messages": [%s{}]}', b'{"metadata": [%s{}]}'])
def test_memory_does_not_grow_with_the_number_of_values(monkeypatch, shape):
    monkeypatch.setattr(model, "_SLICE", 1024)
    script, ruled = request(MESSAGES, shape % (b'{"a":[]},' * 20_000)), config()
    tracemalloc.start()
    assert script.run(ruled).reason == "allowed"
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * len(script.body)


@pytest.mark.parametrize(
    ("path", "body", "attempts", "output", "streams"),
    [
        (MESSAGES, {"max_tokens": 64, "stream": True}, 1, 64, 1),
        (MESSAGES, {"max_tokens": 64, "fallbacks": [{"max_tokens": 900}, {}]}, 3, 2700, 0),
        (MESSAGES, {"max_tokens": 64, "fallbacks": "default"}, 2, 128, 0),
        (MESSAGES, {"max_tokens": -5, "metadata": {"max_tokens": 1}, "stream": "true"}, 1, DEFAULT_OUTPUT, 0),
        (RESPONSES, {"max_output_tokens": 64, "stream": True, "background": True}, 1, 64, 0),
        (RESPONSES, {"max_tokens": 1}, 1, DEFAULT_OUTPUT, 0),
        (CHAT, {"max_tokens": 1, "max_completion_tokens": 64, "n": 3, "stream": True}, 1, 192, 3),
        (GEMINI, {"generationConfig": {"maxOutputTokens": 64, "candidateCount": "8"}}, 1, 512, 0),
        (GEMINI, {"generation_config": {"max_output_tokens": "6.4e1", "candidate_count": 2.0}}, 1, 128, 0),
        (
            GEMINI,
            {"maxOutputTokens": 1, "contents": {"generationConfig": {"maxOutputTokens": 1}}},
            1,
            DEFAULT_OUTPUT,
            0,
        ),
        (GEMINI, {"stream": True, "generationConfig": {"maxOutputTokens": 64}}, 1, 64, 0),
        (GEMINI.replace(":g", ":streamG"), {}, 1, DEFAULT_OUTPUT, 1),
        ("/v1/embeddings", {}, 1, 0, 0),
        (GEMINI.replace("generateContent", "batchEmbedContents"), {}, 1, 0, 0),
        (f"{MESSAGES}?{MESSAGES}/count_tokens", {}, 1, DEFAULT_OUTPUT, 0),
        ("/v1/completions", {"max_tokens": 64, "best_of": 2, "prompt": {"n": 9}}, 1, 128, 0),
        *(("/v1/completions", body, 1, DEFAULT_OUTPUT, 0) for body in (b"[1]", b"\x1f\x8b", b"[" * 99_999)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_request_reserves_a_token_a_byte_and_all_the_output_that_it_asks_for(path, body, attempts, output, streams):
    script = request(path, body)
    price = script.run(config(budget=scripts.BUDGET)).pipeline.price
    assert price == Reservation(attempts * (len(script.body) + HIDDEN_INPUT), output, streams)


@pytest.mark.parametrize("body", [b'{"max_tokens": 9000, "max_tokens": 1}', b'{"model": "a", "Model": "b"}'])
def test_a_repeated_key_hides_nothing_at_an_api_that_guard_does_not_know(body):
    assert request("/v1/completions", body).run(config(budget=scripts.BUDGET)).reason == "uninspectable"


def test_only_counting_tokens_and_requests_with_no_body_reserve_nothing():
    for script in (request(f"/gateway{MESSAGES}/count_tokens?beta=true", {}), request("/v1/models", b"", method="GET")):
        outcome = script.run(config(budget=1))
        assert (outcome.reason, outcome.pipeline.price.tokens) == ("allowed", 0)


@pytest.mark.parametrize(
    "path",
    [
        f"{MESSAGES}/batches",
        "/v1/%42atches",
        "/v1/ba%FFtches",
        "/v1/%2562atches",
        "/v1beta/models/m:batchGenerateContent",
    ],
)
def test_a_batch_fits_in_no_budget_and_costs_nothing_without_one(path):
    outcome = request(path, {"max_tokens": 1}).run(config(budget=scripts.BUDGET))
    assert outcome.pipeline.price.tokens > UNBOUNDED and "has no bound on its cost" in outcome.refusal.detail
    assert request(path, {"max_tokens": 1}).run(config()).pipeline.spent.tokens == 0


def test_fetching_a_stored_response_does_not_cost_its_usage_again():
    def spent(path):
        script = request(path, b"", method="GET", response_body=b'{"usage": {"total_tokens": 90}}')
        return script.run(config()).pipeline.spent.tokens

    assert [spent(path) for path in (f"{RESPONSES}/resp_1", f"{CHAT}/chat_1/messages", "/generate")] == [0, 0, 90]


@pytest.mark.parametrize("stored", [{"previous_response_id": "resp_1"}, said({"file_id": "file-1"})])
def test_input_that_is_only_referred_to_is_charged_a_bound_if_no_figure_comes(stored):
    script = request(RESPONSES, stored | {"max_output_tokens": 1})
    assert script.run(config()).pipeline.spent.tokens == len(script.body) + HIDDEN_INPUT + STORED_INPUT + 1
    reported = replace(script, response_body=b'{"usage": {"total_tokens": 90}}')
    assert reported.run(config(budget=1000)).pipeline.spent.tokens == 90


def test_what_one_read_can_make_guard_parse_is_bounded(monkeypatch):
    monkeypatch.setattr(model, "MAX_INFLATED_PARTS", 1000)
    monkeypatch.setattr(model, "_SLICE", 100)
    script = request(MESSAGES, {"messages": [{}] * 600})
    assert "send it uncompressed" in compressed(script, b"zstd").run(config()).refusal.detail
    assert script.run(config()).reason == "allowed"


def test_an_absurd_cap_does_not_swamp_the_totals():
    spent = request(CHAT, {"max_tokens": 10**29, "n": 9}).run(config()).pipeline.spent.tokens
    assert 10**7 < spent < 10**7 + 1000


def test_a_body_that_inflates_to_nothing_leaves_with_that_length():
    outcome = compressed(request(MESSAGES, b""), b"gzip").run(config())
    assert (outcome.sent, outcome.request.length) == (b"", 0)


def test_a_refusal_does_not_call_an_untouched_budget_used_up():
    refusal = request(MESSAGES, {"max_tokens": 128_000}).run(config(budget=100_000)).refusal
    message = json.loads(of_refusal(refusal, model=True).body)["error"]["message"]
    assert re.search(r"may spend 128,\d+, .* and 100,000 are left", message) and "used up" not in message
