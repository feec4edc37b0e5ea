"""For every two stages that can meet in one exchange: each does its job, whatever the other does."""

import gzip
import itertools
import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airlock.guard.checks import pipeline as stages
from airlock.guard.counters import BYTES_IN, BYTES_OUT, MODEL_REQUESTS, Counters
from tests.unit.checks import scripts
from tests.unit.checks.scripts import CANARY, FORGE, JSON, KEY, MODEL, PLACEHOLDER, PUSH, PUSH_TYPE, TOOLS, Script

REGISTRY = "registry.test"
SETTINGS = {MODEL: {"git": MODEL}, FORGE: {"git": FORGE}, TOOLS: {}}
SETTINGS[REGISTRY] = {
    "allow": [f"{REGISTRY}:443"],
    "download_only": [REGISTRY],
    "credentials": [{"name": "main", "from_env": "KEY", "hosts": [REGISTRY]}],
}
CONFIGS = {host: scripts.config(**settings) for host, settings in SETTINGS.items()}
SIGNING_CONFIGS = {host: scripts.config(aws=host, **settings) for host, settings in SETTINGS.items()}
SCOPE = f"{scripts.AWS.placeholder}/20010203/eu-west-1/execute-api/aws4_request"
SIGNATURE = b"authorization", f"AWS4-HMAC-SHA256 Credential={SCOPE}, SignedHeaders=host, Signature={'0' * 64}".encode()
AUTH = ((b"x-api-key", PLACEHOLDER),)
TOOL_LIST = {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "deploy"}, {"name": "search"}]}}
RESPONSE = json.dumps(TOOL_LIST | {"usage": {"total_tokens": 42}}).encode()
EXCHANGES = {
    "a push to the model's host": Script(MODEL, PUSH, scripts.push(), PUSH_TYPE + AUTH, response_body=RESPONSE),
    "a push to a forge": Script(FORGE, PUSH, scripts.push(), PUSH_TYPE + AUTH, response_body=RESPONSE),
    "a list of tools": Script(TOOLS, "/mcp", scripts.rpc("tools/list"), JSON + AUTH, response_body=RESPONSE),
    "an audit": Script(REGISTRY, "/-/npm/v1/security/audits", b'{"requires": {}}', JSON + AUTH, response_body=RESPONSE),
}
TOKEN = b"issued-5b1e0c7d9a3f4e62"
HEAD, BODY, RESPONSE_HEAD, NEVER = range(4)


def today():
    return datetime.now(UTC).date()


def config(script):
    return (SIGNING_CONFIGS if SIGNATURE in script.headers else CONFIGS)[script.host]


def with_header(name, value):
    return lambda script, _: replace(script, headers=(*script.headers, (name, value)))


def with_response_header(name, value):
    return lambda script, _: replace(script, response_headers=(*script.response_headers, (name, value)))


def with_canary(script, _):
    body = script.body + CANARY if script.target.endswith("-pack") else script.body[:-1] + b', "x": "%s"}' % CANARY
    return replace(script, body=body)


def to_main(script, _):
    return replace(script, body=script.body.replace(b"heads/agent/a", b"heads/release"))


def with_a_package(script, _):
    return replace(script, body=script.body[:-1] + b', "_attachments": {}}')


def to_a_model_api(script, _):
    """The push rules allow it, but at that path it should be JSON."""
    return replace(script, target=scripts.PUSH_AT_AN_API)


def with_no_tokens_left(script, counters):
    counters.add_tokens(scripts.BUDGET, today())
    return script


def with_no_room(script, counters):
    counters.active = counters.limits.max_concurrent_requests
    return script


def with_an_echo(script, _):
    body = script.response_body[:-1] + b', "echo": "%s"}' % KEY
    return replace(script, response_body=body, response_headers=(*script.response_headers, (b"x-echo", KEY)))


def with_a_token(script, _):
    return replace(script, response_body=script.response_body[:-1] + b', "access_token": "%s"}' % TOKEN)


# What only that stage acts on, the reason that it gives, and when.
FAULTS = {
    stages.CanarySearch: (with_canary, "canary_file", BODY),
    stages.Addressing: (lambda script, _: replace(script, authority="other.test"), "name_mismatch", HEAD),
    stages.Route: (with_header(b"x-http-method-override", b"DELETE"), "method_override", HEAD),
    stages.Credentials: (with_header(b"api-key", b"sk-stranger"), "foreign_key", HEAD),
    stages.Decoding: (with_response_header(b"content-encoding", b"br"), "unreadable_response", RESPONSE_HEAD),
    stages.Tokens: (with_a_token, "allowed", NEVER),
    stages.Downloads: (with_a_package, "download_only", BODY),
    stages.GitRules: (to_main, "git_ref", BODY),
    stages.CallRules: (with_header(b"mcp-method", b"tools/call"), "uninspectable", BODY),
    stages.ModelRules: (to_a_model_api, "uninspectable", BODY),
    stages.Budget: (with_no_tokens_left, "token_budget", BODY),
    stages.Signing: (with_header(b"x-amz-security-token", b"stranger"), "foreign_key", HEAD),
    stages.Redaction: (with_an_echo, "allowed", NEVER),
    stages.Limits: (with_no_room, "concurrency_limit", HEAD),
}
MEETINGS = [
    pytest.param(script, pair, id=f"{pair[0].__name__} and {pair[1].__name__} in {name}")
    for name, unsigned in EXCHANGES.items()
    for script in (unsigned, with_header(*SIGNATURE)(unsigned, None))
    for pair in itertools.combinations(script.run(config(script)).stages, 2)
    if script is unsigned or stages.Signing in pair
]


def run(script, faulty, piece):
    counters = Counters(config(script).revision.limits)
    for stage in faulty:
        script = FAULTS[stage][0](script, counters)
    before = counters.active, counters.tokens("day", today())
    outcome = script.run(config(script), counters, piece)
    assert counters.active == before[0]
    assert TOKEN not in outcome.shown and KEY not in outcome.shown and KEY not in repr(outcome.response).encode()
    if outcome.request is None:
        assert not any(counters.cells[: MODEL_REQUESTS + 1]) and counters.tokens("day", today()) == before[1]
    return outcome


def test_only_stages_that_share_no_allowed_request_never_meet():
    """No MCP or GraphQL rule applies to the model's host, and neither a push nor a model's call is a download.

    `Logins` is `Tokens` in another place, and has its own tests.
    """
    met = {meeting.values[1] for meeting in MEETINGS}
    apart = {pair for pair in itertools.combinations(stages.STAGES, 2) if stages.Logins not in pair} - met
    of_the_model = itertools.product((stages.Downloads, stages.CallRules), (stages.ModelRules, stages.Budget))
    assert apart == {*of_the_model, (stages.Downloads, stages.GitRules)}


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize(("script", "pair"), MEETINGS)
def test_neither_of_two_stages_lets_anything_past_the_other(script, pair, piece):
    for faulty in (pair[:1], pair[1:], pair):
        outcome, reasons = run(script, faulty, piece), {FAULTS[stage][1] for stage in faulty}
        first = min(faulty, key=lambda stage: FAULTS[stage][2])
        if stages.CanarySearch in faulty and piece > 1:
            assert outcome.reason == "canary_file", "a canary that has arrived counts, whatever else is wrong"
        elif stages.CanarySearch in faulty or (piece == 1 and {FAULTS[stage][2] for stage in faulty} == {BODY}):
            assert outcome.reason in reasons - {"allowed"}, "whichever the bytes so far give away"
        else:
            assert outcome.reason == FAULTS[first][1]
        assert (outcome.request is None) == (FAULTS[first][2] < RESPONSE_HEAD)
        assert (PLACEHOLDER in outcome.shown) == (stages.Redaction in faulty and reasons == {"allowed"})


@pytest.mark.parametrize("piece", [1, 7, 1 << 16])
@pytest.mark.parametrize("name", EXCHANGES)
def test_all_stages_change_and_count_one_compressed_exchange_together(name, piece):
    script = with_an_echo(EXCHANGES[name], None)
    headers = (*script.response_headers, (b"content-encoding", b"gzip"), (b"set-cookie", b"session=1"))
    script = replace(script, response_headers=headers, response_body=gzip.compress(script.response_body))
    outcome = run(replace(script, response_trailers=((b"x-late", KEY),)), (), piece)
    sent, shown, cells = dict(outcome.request.headers), json.loads(outcome.shown), outcome.pipeline.counters.cells
    assert (outcome.sent, sent[b"x-api-key"], sent[b"accept-encoding"]) == (script.body, KEY, b"identity")
    assert (outcome.response.headers, outcome.response.length) == ((*JSON, (b"x-echo", PLACEHOLDER)), None)
    assert (shown["echo"], outcome.shown_trailers) == (PLACEHOLDER.decode(), ((b"x-late", PLACEHOLDER),))
    assert len(shown["result"]["tools"]) == (1 if script.host == TOOLS else 2)
    assert outcome.pipeline.counters.tokens("day", today()) == (42 if script.host == MODEL else 0)
    fields = b"".join(itertools.chain(*outcome.response.headers, *outcome.shown_trailers))
    assert cells[BYTES_IN] == len(outcome.shown + fields)
    assert len(script.body) < cells[BYTES_OUT] < len(script.body) + 200
