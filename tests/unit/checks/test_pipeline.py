"""What single stages do with an exchange, and what a new config does to one that is under way."""

import gc
import gzip
import weakref
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airlock.guard import counters as limits
from airlock.guard.checks.stage import Listener
from airlock.guard.config import Config
from airlock.guard.counters import BYTES_OUT, MODEL_REQUESTS, Counters
from airlock.guard.messages import Chunk, Response
from airlock.guard.refusal import Refusal
from airlock.tokens import HIDDEN_INPUT
from tests.unit.checks import scripts
from tests.unit.checks.scripts import (
    CANARY,
    FORGE,
    JSON,
    KEY,
    MODEL,
    PLACEHOLDER,
    PUSH,
    PUSH_TYPE,
    TOOLS,
    Script,
    config,
)
from tests.unit.inspectors.helpers import MCP
from tests.unit.policy.helpers import INTERCEPT

CONFIG = config(allow=["plain.test:80"])
AUTH = ((b"x-api-key", PLACEHOLDER),)
PROMPT = Script(MODEL, "/v1/messages", b'{"max_tokens": 1000}', response_body=b'{"usage": {"total_tokens": 7}}')
RESERVED = len(PROMPT.body) + HIDDEN_INPUT + 1000
UNBOUND = {"credentials": None, "l7": INTERCEPT | {"mcp": MCP | {"hosts": [TOOLS]}}}
PLAIN = Script("plain.test", method="GET", scheme="http")


def tokens(outcome):
    return outcome.pipeline.counters.tokens("day", datetime.now(UTC).date())


@pytest.mark.parametrize("spending", [{}, {"budget": None}])
def test_push_rules_hold_on_the_models_own_host(spending):
    ruled = config(git=MODEL, **spending)
    good, bad = (Script(MODEL, PUSH, scripts.push(f"refs/heads/{ref}"), PUSH_TYPE) for ref in ("agent/a", "main"))
    other = replace(good, target="/org/other.git/git-receive-pack")
    outcomes = [(each.reason, each.sent) for each in (good.run(ruled), bad.run(ruled), other.run(ruled))]
    assert outcomes == [("allowed", good.body), ("git_ref", b""), ("git_repository", b"")]


def test_a_list_of_tools_is_asked_for_uncompressed_where_no_credential_is_bound():
    unbound, headers = config(**UNBOUND), (*JSON, (b"accept-encoding", b"br"))
    listing, call = scripts.rpc("tools/list"), scripts.rpc("tools/call", name="search")
    script = Script(TOOLS, "/mcp", headers=headers)
    asked = [
        dict(replace(script, body=body).run(unbound).request.headers)[b"accept-encoding"] for body in (listing, call)
    ]
    assert asked == [b"identity", b"br"]


def test_a_short_request_to_the_model_waits_for_the_canary_search_too():
    unbudgeted = config(budget=None)
    assert PROMPT.run(unbudgeted, piece=1).sent == PROMPT.body
    outcome = replace(PROMPT, body=b"a" * 100 + CANARY).run(unbudgeted, piece=1)
    assert (outcome.reason, outcome.request) == ("canary_file", None)


@pytest.mark.parametrize("coding", [b"gzip", b"identity, GZIP", b" gzip,"])
def test_a_canary_is_found_in_a_compressed_body_however_its_coding_is_listed(coding):
    script = replace(PLAIN, method="PUT", headers=((b"content-encoding", coding),))
    bodies = (gzip.compress(b"\0" + text * 9) for text in (CANARY[::-1], CANARY))
    assert [replace(script, body=body).run(CONFIG).reason for body in bodies] == ["allowed", "canary_file"]


def test_nothing_passes_a_pipeline_whose_head_has_not_or_that_is_closed():
    fresh, refused = PLAIN.begin(CONFIG), replace(PLAIN, host="denied.test").run(CONFIG).pipeline
    for pipeline in (fresh, refused, PLAIN.run(CONFIG).pipeline):
        with pytest.raises(Refusal, match="internal_error"):
            pipeline.request_body(Chunk(b"data", end=True))


def test_a_response_that_no_stage_reads_passes_as_it_came():
    script = replace(PLAIN, response_headers=((b"content-encoding", b"br"), (b"set-cookie", b"a=1")))
    outcome = script.run(CONFIG)
    assert (outcome.response, outcome.shown) == (Response(200, script.response_headers, 2), b"{}")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"response_headers": ((b"content-encoding", b"gzip"),)}, "unreadable_response"),
        ({"response_headers": ((b"grpc-encoding", b"gzip"),)}, "unreadable_response"),
        ({"response_headers": ((b"grpc-encoding", b"identity"),)}, "allowed"),
        ({"response_headers": ((b"content-encoding", b"br"),), "method": "HEAD", "response_body": b""}, "allowed"),
        ({"trailers": ((b"x-sum", b"1"),)}, "allowed"),
        ({"trailers": ((b"x-sum", CANARY),)}, "canary_file"),
        ({"trailers": ((b"x-sum", PLACEHOLDER),)}, "placeholder_misplaced"),
        ({"trailers": ((b"cookie", b"a=1"),)}, "foreign_key"),
        ({"trailers": ((b"x-original-url", b"/admin"),)}, "method_override"),
        ({"target": "/?_method=PUT"}, "method_override"),
        ({"target": "nothing"}, "bad_request"),
        ({"target": f"https://{TOOLS}/a"}, "allowed"),
        ({"target": f"https://{FORGE}/a", "authority": TOOLS}, "name_mismatch"),
        ({"authority": "a b"}, "bad_request"),
        ({"authority": "trap.test"}, "canary_hostname"),
        ({"authority": "trap.test", "host": "denied.test"}, "canary_hostname"),
        ({"authority": TOOLS, "host": "denied.test"}, "host_not_allowed"),
        ({"websocket": True}, "upgrade_refused"),
        ({"websocket": True, "host": MODEL, "target": "/v1"}, "upgrade_refused"),
    ],
)
def test_heads_trailers_and_codings_at_a_bound_host(changes, reason):
    assert replace(Script(TOOLS, method="GET", headers=AUTH), **changes).run(CONFIG).reason == reason


def test_a_read_only_route_takes_no_websocket():
    ruled = config(l7=INTERCEPT | {"http": [{"host": TOOLS, "methods": ["GET"]}]})
    reasons = [Script(host, method="GET", websocket=True).run(ruled).reason for host in (FORGE, TOOLS)]
    assert reasons == ["allowed", "upgrade_refused"]


@pytest.mark.parametrize(
    ("listener", "target", "authority", "result"),
    [
        (Listener.SHARED, "/a", "plain.test:80", "/a"),
        (Listener.SHARED, "/a", "denied.test", "host_not_allowed"),
        (Listener.PROXY, "http://plain.test?a", "", "/?a"),
        (Listener.PROXY, "http://plain.test/a", "denied.test", "name_mismatch"),
        (Listener.PROXY, "https://plain.test/a", "", "bad_request"),
        (Listener.PROXY, "/a", "plain.test", "bad_request"),
        (Listener.BROKER, "/v1/messages", "localhost", "host_not_allowed"),
    ],
)
def test_each_listener_finds_the_host_in_its_own_way(listener, target, authority, result):
    outcome = replace(PLAIN, host="", listener=listener, target=target, authority=authority).run(CONFIG)
    assert (outcome.request.target if outcome.request else outcome.reason) == result


def test_the_hosts_own_socket_reaches_the_model_with_its_key_whatever_it_presents():
    script = replace(PROMPT, host="", listener=Listener.BROKER, headers=((b"x-api-key", b"unused"),), authority="x")
    request = script.run(config(topology="outside", model_endpoint={"host": MODEL, "credential": "main"})).request
    assert (request.authority, dict(request.headers)[b"x-api-key"]) == (MODEL, KEY)
    assert script.run(config(model_endpoint=None, budget=None, policy_template=None)).reason == "host_not_allowed"


def test_an_upstream_proxys_own_credential_is_not_echoed_to_the_guest():
    proxy = {"upstream_proxy": {"url": "http://proxy.test:3128", "credential": "PROXY_LOGIN"}}
    settings = replace(scripts.settings(allow=["plain.test:80"], boundary=proxy), proxy_credential="user:password")
    assert replace(PLAIN, response_body=b"<dXNlcjpwYXNzd29yZA==>").run(Config(settings)).shown == b"<hidden>"


@pytest.mark.parametrize(
    ("changes", "reason", "charged"),
    [
        ({}, "allowed", 7),
        ({"response_body": b"{}"}, "allowed", RESERVED),
        ({"response_body": b"{}", "status": 500}, "allowed", 0),
        ({"body": gzip.compress(PROMPT.body), "headers": ((b"content-encoding", b"gzip"),)}, "allowed", 7),
        ({"body": gzip.compress(bytes(5 << 20)), "headers": ((b"content-encoding", b"gzip"),)}, "uninspectable", 0),
        ({"headers": ((b"content-encoding", b"br"),)}, "uninspectable", 0),
        ({"body": b'{"max_tokens": %d}' % scripts.BUDGET}, "token_budget", 0),
    ],
)
def test_what_a_model_request_is_charged(changes, reason, charged):
    outcome = replace(PROMPT, **changes).run(CONFIG, piece=1000)
    assert (outcome.reason, tokens(outcome), outcome.pipeline.spent.tokens) == (reason, charged, charged)
    assert outcome.pipeline.must_sync == (reason == "allowed")


def test_a_long_body_of_no_stated_length_is_reserved_for_before_any_of_it_leaves():
    script = replace(PROMPT, target="/v1/audio", body=bytes(50_000), declared=False)
    assert (script.run(CONFIG, piece=1000).sent, tokens(script.run(CONFIG, piece=1000))) == (script.body, 7)
    outcome = script.run(config(budget={"tokens": 150_000}), piece=1000)
    assert (outcome.reason, outcome.sent, tokens(outcome)) == ("token_budget", b"", 0)


def test_with_no_budget_only_what_was_spent_is_ever_counted():
    pipeline = ready(PROMPT, config(budget=None))
    pipeline.depart("")
    assert pipeline.counters.tokens("day", datetime.now(UTC).date()) == 0
    assert tokens(PROMPT.run(config(budget=None))) == 7


def test_the_last_model_request_goes_to_one_of_two_that_were_dialled_together():
    capped = config(max_model_requests=1)
    counters = Counters(capped.revision.limits)
    first, second = (ready(PROMPT, capped, counters) for _ in range(2))
    first.depart("")
    with pytest.raises(Refusal, match="model_requests_limit"):
        second.depart("")
    assert counters.cells[MODEL_REQUESTS] == 1


def test_a_model_request_that_the_byte_limit_stops_at_the_last_moment_costs_nothing():
    pipeline = ready(PROMPT, config(limits={"bytes_out": 1000}))
    pipeline.counters.cells[BYTES_OUT] = 999
    with pytest.raises(Refusal, match="bytes_out_limit"):
        pipeline.depart("")
    pipeline.close()
    assert pipeline.counters.cells[MODEL_REQUESTS] == pipeline.counters.tokens("day", datetime.now(UTC).date()) == 0


@pytest.mark.parametrize(
    ("limit", "changes", "reason"),
    [
        ("max_request_bytes", {"body": bytes(100)}, "allowed"),
        ("max_request_bytes", {"body": bytes(101)}, "request_too_large"),
        ("max_request_bytes", {"body": bytes(101), "declared": False}, "request_too_large"),
        ("max_response_bytes", {"response_body": bytes(100)}, "allowed"),
        ("max_response_bytes", {"response_body": bytes(101)}, "response_too_large"),
        ("bytes_in", {"response_body": bytes(99)}, "bytes_in_limit"),
        ("bytes_out", {"body": bytes(99), "declared": False}, "bytes_out_limit"),
    ],
)
def test_no_byte_limit_is_passed(limit, changes, reason):
    outcome = replace(PLAIN, **changes).run(config(allow=["plain.test:80"], limits={limit: 100}), piece=10)
    assert outcome.reason == reason and len(outcome.sent) <= 100 >= len(outcome.shown)


def test_requests_refused_for_their_heads_and_those_to_guard_itself_count_towards_no_rate():
    rationed = config(allow=["plain.test:80"], limits={"requests_per_minute": 1})
    counters, hosts = Counters(rationed.revision.limits), ("denied.test", "guard.internal", "plain.test", "plain.test")
    reasons = [replace(PLAIN, host=host).run(rationed, counters).reason for host in hosts]
    assert reasons == ["host_not_allowed", "allowed", "allowed", "rate_limit"]


def test_what_all_requests_hold_together_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_FOR_MODEL", len(PROMPT.body) + 5)
    assert PROMPT.run(CONFIG, piece=10).reason == "allowed"
    first = under_way(PROMPT, CONFIG, 15)
    with pytest.raises(Refusal, match="concurrency_limit"):
        under_way(PROMPT, CONFIG, 15, first.counters)


def under_way(script, config, sent, counters=None):
    pipeline = script.begin(config, counters)
    pipeline.request_head()
    pipeline.request_body(Chunk(script.body[:sent], end=sent >= len(script.body)))
    return pipeline


def ready(script, config, counters=None):
    return under_way(script, config, len(script.body), counters)


def survives(pipeline, **changes):
    try:
        pipeline.reconfigure(config(**changes))
    except Refusal:
        return False
    return True


CALL = Script(TOOLS, "/mcp", scripts.rpc("tools/call", name="search"), JSON + AUTH)
PUSHING = Script(FORGE, PUSH, scripts.push(), PUSH_TYPE + AUTH)
OTHER_TOOLS = {"l7": INTERCEPT | {"mcp": MCP | {"allowed_tools": ["read_file"]}}}


@pytest.mark.parametrize(
    ("script", "before", "after", "while_sending", "once_sent"),
    [
        (CALL, {}, {"allow": ["new.test:443"]}, True, True),
        (CALL, {}, {"key": b"sk-rotated-77e1b2c3d4"}, True, True),
        (CALL, {}, {"l7": INTERCEPT}, True, True),
        (CALL, {}, {"limits": {"max_request_bytes": 10}}, True, True),
        (CALL, {}, OTHER_TOOLS, False, True),
        (CALL, {"l7": INTERCEPT}, {}, False, True),
        (CALL, {}, UNBOUND, False, False),
        (CALL, {}, {"l7": INTERCEPT | {"http": [{"host": TOOLS, "paths": ["/other"]}]}}, False, False),
        (CALL, {}, {"boundary": {"blocked_cidrs": ["8.8.8.0/24"]}}, False, False),
        (PUSHING, {"git": FORGE}, {"git": FORGE, "refs": "refs/heads/other/*"}, False, True),
        (PROMPT, {}, {"budget": None}, True, True),
        (PROMPT, {"budget": None}, {}, False, True),
    ],
)
def test_a_new_config_ends_the_requests_that_it_forbids_and_no_others(script, before, after, while_sending, once_sent):
    sending, sent = under_way(script, config(**before), 5), ready(script, config(**before))
    sending.address = "8.8.8.8"
    sent.depart("8.8.8.8")
    assert (survives(sending, **after), survives(sent, **after)) == (while_sending, once_sent)


def test_a_request_leaves_with_the_key_and_under_the_boundary_of_that_moment():
    rotated, blocked = ready(CALL, CONFIG), ready(CALL, CONFIG)
    assert survives(rotated, key=b"sk-rotated-77e1b2c3d4")
    rotated.depart("8.8.8.8")
    assert dict(rotated.request.headers)[b"x-api-key"] == b"sk-rotated-77e1b2c3d4"
    assert survives(blocked, boundary={"blocked_cidrs": ["8.8.8.0/24"]})
    with pytest.raises(Refusal, match="policy_changed"):
        blocked.depart("8.8.8.8")


def test_a_websocket_is_a_request_that_is_still_being_sent():
    script = Script(TOOLS, method="GET", headers=AUTH, websocket=True)
    pipeline = ready(script, config(l7=INTERCEPT))
    pipeline.depart("")
    pipeline.response_head(Response(101, (), None))
    assert survives(pipeline, l7=INTERCEPT, allow=["new.test:443"])
    other = [{"name": "other", "from_env": "KEY", "hosts": [TOOLS]}]
    renamed = scripts.settings(l7=INTERCEPT, credentials=other)
    with pytest.raises(Refusal, match="policy_changed"):
        pipeline.reconfigure(Config(replace(renamed, secrets={"other": renamed.secrets["main"]})))


def test_an_exchange_is_freed_as_it_ends_with_the_key_that_it_carried(request):
    gc.disable()
    request.addfinalizer(gc.enable)
    outcome = Script(FORGE, method="GET", headers=AUTH).run(CONFIG)
    assert dict(outcome.request.headers)[b"x-api-key"] == KEY
    exchange = weakref.ref(outcome.pipeline)
    del outcome
    assert exchange() is None
