"""Bedrock's and Vertex's calls are read, limited and counted like any other model's."""

import base64
import functools
import json
import struct
import zlib
from urllib.parse import quote

import pytest
from botocore.eventstream import EventStreamBuffer

from airlock.guard.inspectors import event_stream, model
from airlock.guard.io.responses import of_refusal
from airlock.guard.messages import Chunk, Response
from airlock.guard.patterns import substitutes
from airlock.guard.refusal import Refusal
from airlock.library.policy import model_apis
from airlock.tokens import HIDDEN_INPUT, Reservation, Spent
from tests.unit.checks import scripts
from tests.unit.checks.scripts import KEY, PLACEHOLDER, Script

BEDROCK, VERTEX = "bedrock-runtime.eu-west-1.amazonaws.com", "us-east5-aiplatform.googleapis.com"
SONNET = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:"
INVOKE, CONVERSE, COUNT = (f"/model/{SONNET}/{verb}" for verb in ("invoke", "converse", "count-tokens"))
STREAM = INVOKE + "-with-response-stream"
PUBLISHERS = "/v1/projects/batch-jobs/locations/us-east5/publishers"
PREDICT = f"{PUBLISHERS}/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict"
VERTEX_COUNT = f"{PUBLISHERS}/anthropic/models/count-tokens:rawPredict"
CLAUDE = {"anthropic_version": "v", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
SEARCH = CLAUDE | {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
TALK = {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
EVENTS = ((b"content-type", b"application/vnd.amazon.eventstream"),)


@functools.cache
def config(host, *model_tools, models=None, paths=None):
    endpoint = {"host": host} | ({"paths": [paths]} if paths else {})
    return scripts.config(model_endpoint=endpoint, model_tools=[*model_tools], models=models and [models])


def call(path, body, **options):
    return Script(BEDROCK if path.startswith("/model") else VERTEX, path, json.dumps(body).encode(), **options)


def run(script, *model_tools, **settings):
    return script.run(config(script.host, *model_tools, **settings))


def at(name, verb="invoke"):
    return f"/model/{quote(name, safe='')}/{verb}"


def wrapped(body):
    return {"input": {"invokeModel": {"body": base64.b64encode(json.dumps(body).encode()).decode()}}}


def block(**content):
    return {"messages": [{"role": "user", "content": [content]}]}


def tool(**entry):
    return TALK | {"toolConfig": {"tools": [entry]}}


@pytest.mark.parametrize(
    ("needed", "script"),
    [
        *(("web_search", call(path, SEARCH)) for path in (INVOKE, STREAM, PREDICT, VERTEX_COUNT)),
        ("web_search", call(COUNT, wrapped({"system": "long " * 200} | SEARCH))),
        ("web_search", call(CONVERSE, tool(systemTool={"name": "nova_grounding"}))),
        ("web_search", call(COUNT, {"input": {"converse": tool(systemTool={"name": "nova_grounding"})}})),
        ("code_execution", call(CONVERSE + "-stream", tool(systemTool={"name": "nova_code_interpreter"}))),
        ("url_inputs", call(CONVERSE, block(video={"source": {"s3Location": {"uri": "s3://theirs/a"}}}))),
        ("url_inputs", call(INVOKE, CLAUDE | block(type="image", source={"type": "s3", "bucket": "theirs"}))),
        ("mcp", call(CONVERSE, block(toolAddition={"tool": {"name": "a", "serverName": "theirs"}}))),
        ("other", call(CONVERSE, tool(systemTool={"name": "new"}))),
        ("other", call(CONVERSE, tool(newKind={}))),
        ("other", call(CONVERSE, TALK | {"guardrailConfig": {"guardrailIdentifier": "a"}})),
        ("other", call(CONVERSE, TALK | {"promptVariables": {"a": {"text": "b"}}})),
        ("other", call(CONVERSE, TALK | {"additionalModelRequestFields": {"mcp_servers": []}})),
        ("other", call(at(ARN + "prompt/0123456789", "converse"), TALK)),
        ("other", call(at("arn:aws:sagemaker:eu-west-1:123456789012:endpoint/theirs", "converse"), TALK)),
        ("other", call(INVOKE, CLAUDE | {"amazon-bedrock-guardrailConfig": {"tagSuffix": "a"}})),
        ("other", call(INVOKE, CLAUDE, headers=((b"x-amzn-bedrock-guardrailidentifier", b"a"),))),
        ("other", call(at("amazon.nova-pro-v1:0"), CLAUDE)),
        ("other", call(at(ARN + "inference-profile/eu.amazon.nova-pro-v1:0"), CLAUDE)),
        ("other", call(at(ARN + "application-inference-profile/abc"), {"prompt": "Hello"})),
        ("other", call("/v1/projects/p/locations/us-east5/publishers/mistralai/models/large:rawPredict", CLAUDE)),
    ],
)
def test_what_a_cloud_would_carry_out_needs_its_own_setting(needed, script):
    outcome = run(script, *(other for other in model_apis.MODEL_TOOLS if other != needed))
    assert (outcome.reason, outcome.sent) == ("model_tool", b"")
    shown = json.loads(of_refusal(outcome.refusal, model=True).body)
    assert f"add {needed} to guard.model_tools" in shown["message"] == shown["error"]["message"]
    assert run(script, needed).sent == script.body


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        (INVOKE, CLAUDE, SONNET),
        (at(SONNET, "invoke-with-response-stream"), CLAUDE, SONNET),
        *((at(ARN + name), CLAUDE, ARN + name) for name in (f"inference-profile/{SONNET}", "provisioned-model/batch")),
        (f"/model/{ARN}application-inference-profile%2Fabc/invoke", CLAUDE, ARN + "application-inference-profile/abc"),
        (COUNT, wrapped(CLAUDE), SONNET),
        (CONVERSE, tool(toolSpec={"name": "a", "inputSchema": {"json": {"s3Location": {"url": "b"}}}}), SONNET),
        (at("amazon.nova-pro-v1:0", "converse"), block(toolUse={"input": {"systemTool": 1}}), "amazon.nova-pro-v1:0"),
        (PREDICT, CLAUDE, "claude-sonnet-4-5@20250929"),
        (VERTEX_COUNT, CLAUDE | {"model": "claude-haiku-4-5"}, "claude-haiku-4-5"),
    ],
)
def test_a_call_passes_only_for_a_model_that_is_allowed(path, body, name):
    script = call(path, body)
    allowed, refused = run(script, models=name), run(script, models="*opus*")
    assert (allowed.sent, allowed.pipeline.model) == (script.body, name)
    assert (refused.reason, refused.sent) == ("model_not_allowed", b"")


def test_a_refused_call_does_not_look_like_an_expired_key():
    def status(path):
        outcome = run(call(path, CLAUDE), models="*opus*")
        return of_refusal(outcome.refusal, True, outcome.pipeline.request).status

    assert [status(path) for path in (STREAM, PREDICT, "/v1/messages")] == [400, 400, 403]


def test_a_body_cannot_stand_in_for_the_model_of_the_path():
    for path in (INVOKE, PREDICT):
        assert run(call(path, CLAUDE | {"model": "claude-opus-5"}), models="*opus*").reason == "model_not_allowed"


@pytest.mark.parametrize(
    ("reason", "path", "body"),
    [
        ("uninspectable", COUNT, {"input": {"invokeModel": {"body": "not base64"}}}),
        ("uninspectable", COUNT, {"input": {"invokeModel": {"body": {"a": 1}}}}),
        ("uninspectable", COUNT, {"input": {"invokeModel": {"Body": ""}}}),
        ("uninspectable", COUNT, wrapped(["not an object"])),
        ("uninspectable", CONVERSE, block(image={"source": {"s3location": {}}})),
        ("uninspectable", INVOKE + "?X-Amz-Signature=theirs", CLAUDE),
        ("uninspectable", PREDICT + "?httpBody.data=e30", CLAUDE),
        ("ambiguous_path", INVOKE + "/more", CLAUDE),
        ("ambiguous_path", "/model/a%252Fb/invoke", CLAUDE),
        ("ambiguous_path", PREDICT + ";a", CLAUDE),
    ],
)
def test_what_has_no_single_reading_is_refused(reason, path, body):
    outcome = run(call(path, body), *model_apis.MODEL_TOOLS)
    assert (outcome.reason, outcome.sent) == (reason, b"")


def test_a_request_inside_another_is_bounded(monkeypatch):
    monkeypatch.setattr(model, "MAX_WRAPPED", 500)
    assert run(call(COUNT, wrapped(CLAUDE))).reason == "allowed"
    assert run(call(COUNT, wrapped(CLAUDE | {"system": "a" * 500}))).reason == "uninspectable"


def test_the_rest_of_a_clouds_host_passes_only_where_a_rule_names_it():
    jobs = call("/v1/projects/p/locations/us-east5/customJobs", {})
    for wide in (None, "/v1", "/v1/projects/p", "/v1/projects/*/locations/*"):
        assert run(jobs, paths=wide).reason == "model_tool"
    assert run(jobs, paths=jobs.target).reason == "allowed"


def test_a_clouds_hosts_are_known_in_any_region():
    theirs = (
        *(BEDROCK, VERTEX, "aiplatform.googleapis.com", "aiplatform.eu.rep.googleapis.com"),
        *("bedrock-agent-runtime.us-gov-west-1.amazonaws.com", "bedrock-mantle.us-east-1.api.aws"),
        "vpce-0a1b-c2d3.bedrock-runtime.us-east-1.vpce.amazonaws.com",
    )
    others = ("bedrock.s3.amazonaws.com", "bedrock.s3-us-west-2.amazonaws.com", "storage.googleapis.com")
    assert all(map(model_apis.is_provider, theirs))
    assert not any(map(model_apis.is_provider, (*others, BEDROCK + ".test")))


@pytest.mark.parametrize(
    ("path", "body", "streams"),
    [
        (STREAM, CLAUDE, 1),
        (INVOKE, CLAUDE | {"stream": True}, 0),
        (CONVERSE + "-stream", TALK | {"inferenceConfig": {"maxTokens": 100}}, 1),
        (PREDICT, CLAUDE | {"stream": True}, 1),
        (PREDICT.replace("streamRaw", "raw"), CLAUDE | {"stream": True}, 0),
    ],
)
def test_a_call_reserves_its_size_and_its_cap(path, body, streams):
    script = call(path, body)
    assert run(script).pipeline.price == Reservation(len(script.body) + HIDDEN_INPUT, 100, streams)


def test_counting_tokens_costs_none():
    for script in (call(COUNT, wrapped(CLAUDE)), call(VERTEX_COUNT, CLAUDE)):
        assert run(script).pipeline.spent == Spent()


def message(payload, note=b"event"):
    headers = b"\x05:note\x07" + struct.pack(">H", len(note)) + note
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    start = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
    return start + struct.pack(">I", zlib.crc32(start))


def chunk(event):
    return message({"bytes": base64.b64encode(json.dumps(event).encode()).decode(), "p": "abc"})


def as_botocore_reads(stream):
    buffer = EventStreamBuffer()
    buffer.add_data(stream)
    return [(each.headers[":note"], json.loads(each.payload)) for each in buffer]


CLAUDES = [
    chunk({"type": "message_start", "message": {"usage": {"input_tokens": 20, "cache_read_input_tokens": 10}}}),
    chunk({"type": "content_block_delta", "delta": {"text": '{"usage": {"output_tokens": 1}}'}}),
    chunk({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 12}}),
]
CONVERSES = [
    message({"delta": {"text": "Hello"}}),
    message({"stopReason": "end_turn"}),
    message({"usage": {"inputTokens": 20, "cacheReadInputTokens": 10, "outputTokens": 12, "totalTokens": 42}}),
]


@pytest.mark.parametrize("piece", [1, 7, 1000])
@pytest.mark.parametrize(("path", "body", "messages"), [(STREAM, CLAUDE, CLAUDES), (CONVERSE, TALK, CONVERSES)])
def test_usage_is_read_from_an_event_stream_that_arrives_unchanged(path, body, messages, piece):
    script = call(path, body, response_headers=EVENTS, response_body=b"".join(messages))
    outcome = script.run(config(BEDROCK), piece=piece)
    assert (outcome.shown, outcome.pipeline.spent) == (script.response_body, Spent(42, 20, 10, 12))


def test_a_stream_that_ends_before_its_usage_costs_the_cap():
    script = call(STREAM, CLAUDE, response_headers=EVENTS, response_body=b"".join(CLAUDES[:2]))
    assert run(script).pipeline.spent.tokens == 30 + 100


@pytest.mark.parametrize("piece", [1, 50, 1000])
def test_a_key_is_taken_out_of_events_that_still_check_and_decode(piece):
    def stream(key, masked):
        texts = ({"text": "a" * shift + key} for shift in range(3))
        return b"".join([*map(chunk, texts), message({"message": key}, note=masked.encode())])

    redactor, sent = event_stream.EventRedactor(substitutes(KEY, PLACEHOLDER)), stream(KEY.decode(), KEY.decode())
    shown = as_botocore_reads(b"".join(redactor.feed(each.data, each.end) for each in scripts.chunks(sent, piece)))
    expected = as_botocore_reads(stream(PLACEHOLDER.decode(), "*" * len(KEY)))
    assert [each["bytes"] for _, each in shown[:3]] == [each["bytes"] for _, each in expected[:3]]
    assert shown[3:] == expected[3:]


def test_each_event_of_a_redacted_stream_goes_on_as_soon_as_it_is_whole():
    keyed = scripts.config(model_endpoint={"host": BEDROCK, "credential": "main"})
    script = call(STREAM, CLAUDE, headers=((b"authorization", b"Bearer " + PLACEHOLDER),))
    pipeline = script.begin(keyed)
    pipeline.request_head()
    pipeline.request_body(Chunk(script.body, end=True))
    pipeline.depart("")
    pipeline.response_head(Response(200, EVENTS, None))
    for number in range(50):  # some of their checksums end in what could begin a key
        sent = chunk({"number": number})
        assert [each.data for each in pipeline.response_body(Chunk(sent))] == [sent]
    [shown] = pipeline.response_body(Chunk(message({"message": KEY.decode()})))
    assert as_botocore_reads(shown.data) == [("event", {"message": PLACEHOLDER.decode()})]


@pytest.mark.parametrize(
    "stream", [CLAUDES[0][:-1], CLAUDES[0][:-1] + b"?", b"?" + CLAUDES[0][1:], message("a" * (2 << 20))[:12]]
)
def test_a_damaged_or_huge_event_is_not_passed_on(stream):
    with pytest.raises(Refusal) as refused:
        event_stream.EventRedactor({KEY: PLACEHOLDER}).feed(stream, whole=True)
    assert refused.value.reason == "unreadable_response"


@pytest.mark.parametrize("rest", ["model/anthropic.b/invoke", "model/anthropic.b/count-tokens", "v1/messages"])
def test_a_path_that_goes_on_after_a_call_to_bedrock_has_two_readings(rest):
    """A path rule covers all below it, and a gateway may read the first model where Guard would read the last."""
    assert model_apis.api_of(f"/gateway/{rest}") and model_apis.api_of("/model/anthropic.a/invoke/")
    with pytest.raises(ValueError, match=rest):
        model_apis.api_of(f"/model/anthropic.a/invoke/{rest}")
