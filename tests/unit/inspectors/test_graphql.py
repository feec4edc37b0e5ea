import hashlib
import json
from urllib.parse import urlencode

import pytest
from graphql import get_introspection_query

from tests.unit.inspectors.helpers import FORM, GRAPHQL, Route

ANYWHERE, AT_PATH = Route(graphql=GRAPHQL), Route(graphql=GRAPHQL | {"paths": ["/api"]})
OPEN = Route(graphql={"allow_mutations": True, "operations": ["*"], "root_fields": ["*"]})
GOOD, BAD = "query ReadRepo { viewer { login } }", "query ReadRepo { secrets }"
both = pytest.mark.parametrize("route", [ANYWHERE, AT_PATH], ids=["anywhere", "at a path"])

CARRIERS = {
    "json": lambda route, text: route.send({"query": text}),
    "batch": lambda route, text: route.send([{"query": GOOD}, {"query": text}]),
    "get": lambda route, text: route.send(method="GET", target="/api?" + urlencode({"query": text})),
    "post to a url": lambda route, text: route.send(target="/api?" + urlencode({"query": text})),
    "form": lambda route, text: route.send(urlencode({"query": text}), headers=FORM),
    "untyped form": lambda route, text: route.send(urlencode({"a": 1, "query": text}), headers={}),
    "document": lambda route, text: route.send(text, headers={"content-type": "application/graphql"}),
    "mislabelled document": lambda route, text: route.send(text, headers={"content-type": "text/plain"}),
}


@both
@pytest.mark.parametrize("carrier", CARRIERS)
def test_every_way_to_carry_a_document_is_judged(route, carrier):
    assert CARRIERS[carrier](route, GOOD).reason == "allowed"
    outcome = CARRIERS[carrier](route, BAD)
    assert (outcome.reason, outcome.refusal.status, outcome.forwarded) == ("graphql_field", 403, None)
    assert "root_fields does not list secrets" in outcome.answer["errors"][0]["message"]


@both
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("query ReadRepo { __typename secrets: viewer { secrets } }", "allowed"),
        ("query ReadRepo { ...A ...A } fragment A on Query { ... { viewer } }", "allowed"),
        ("query ReadRepo { viewer: secrets }", "graphql_field"),
        ("query ReadRepo { secrets @skip(if: true) }", "graphql_field"),
        ("query ReadRepo { ... on Query { ... @include(if: false) { secrets } } }", "graphql_field"),
        ("fragment B on Query { secrets } fragment A on Query { ...B } query ReadRepo { ...A }", "graphql_field"),
        ("query ReadRepo { __schema { types { name } } }", "graphql_field"),
        ('\ufeff, # note\n"about" query ReadRepo { secrets }', "graphql_field"),
        ("{ viewer }", "graphql_operation"),
        ("subscription Other { viewer }", "graphql_operation"),
        ("mutation ReadRepo { viewer }", "graphql_mutation"),
        (f"{GOOD} query Other {{ secrets }}", "uninspectable"),
        (f"{{}} {BAD}", "uninspectable"),
        (f"scalar X {BAD}", "uninspectable"),
        ("query ReadRepo { ...A } fragment A on Query { secrets } fragment A on Query { viewer }", "uninspectable"),
        ("query ReadRepo { ...A } fragment A on Query { ...A }", "uninspectable"),
        ("query ReadRepo { ...Missing }", "uninspectable"),
        ("query ReadRepo { secrets(a: 01) }", "uninspectable"),
        ("query ReadRepo { viewer #\u2028 secrets\n }", "uninspectable"),
    ],
)
def test_real_root_fields_are_judged_through_aliases_and_fragments(route, text, reason):
    assert route.send({"query": text}).reason == reason


def test_the_named_operation_is_the_one_judged():
    text = f"{GOOD} mutation Wipe {{ wipe }}"
    reasons = [ANYWHERE.send({"query": text, "operationName": name}).reason for name in ("ReadRepo", "Wipe", "None")]
    assert reasons == ["allowed", "graphql_mutation", "uninspectable"]
    assert ANYWHERE.send({"query": f"{GOOD} {BAD}", "operationName": "ReadRepo"}).reason == "uninspectable"


@both
@pytest.mark.parametrize(
    ("query", "body", "reason"),
    [
        ({"operationName": "ReadRepo"}, {"query": GOOD}, "allowed"),
        ({"operationName": "B"}, {"query": f"{GOOD} query B {{a}}", "operationName": "ReadRepo"}, "uninspectable"),
        ({"query": GOOD}, {"query": GOOD}, "uninspectable"),
        ({"query": f"{GOOD} query B {{a}}", "operationName": "ReadRepo"}, {"operationName": "B"}, "uninspectable"),
        ({"documentId": "d"}, {"query": GOOD}, "uninspectable"),
        ([("query", GOOD), ("query", BAD)], b"", "uninspectable"),
        ([("query", GOOD), ("query[]", BAD)], b"", "uninspectable"),
        ({}, {"query": GOOD, "Query": BAD}, "uninspectable"),
        ({}, {"query": GOOD, "operation_name": "B"}, "uninspectable"),
    ],
)
def test_a_request_must_say_one_thing_in_one_place(route, query, body, reason):
    assert route.send(body, target="/api?" + urlencode(query)).reason == reason


def test_a_form_hidden_in_json_or_behind_a_semicolon_is_judged():
    assert ANYWHERE.send({"query": GOOD, "x": f"&query={BAD}&"}, headers=FORM).reason == "graphql_field"
    assert ANYWHERE.send(method="GET", target="/api?a=1;" + urlencode({"query": BAD})).reason == "graphql_field"


def persisted(text):
    return {"persistedQuery": {"version": 1, "sha256Hash": hashlib.sha256(text.encode()).hexdigest()}}


@both
def test_a_persisted_query_passes_only_with_its_own_text(route):
    assert route.send({"query": GOOD, "extensions": persisted(GOOD)}).reason == "allowed"
    for outcome in (
        route.send({"query": GOOD, "extensions": persisted(BAD)}),
        route.send({"extensions": persisted(GOOD)}),
        route.send(method="GET", target="/api?" + urlencode({"extensions": json.dumps(persisted(GOOD))})),
        route.send({"documentId": "d", "variables": {}}),
        route.send({"query": GOOD, "id": "d"}),
    ):
        assert outcome.answer["errors"][0]["message"] == "PersistedQueryNotSupported"


@pytest.mark.parametrize(
    "text",
    [
        "{a" * 65 + "}" * 65,
        "{a" * 5000 + "}" * 5000,
        "{" + "a " * 15_000 + "}",
        "{a}" + " " * (256 << 10),
        "{...F0}" + "".join(f"fragment F{n} on Q {{a {{...F{n + 1}}}}}" for n in range(40)) + "fragment F40 on Q {a}",
    ],
    ids=["depth", "recursion", "tokens", "size", "depth through fragments"],
)
def test_a_document_past_a_bound_is_refused(text):
    assert OPEN.send({"query": text}).reason == "uninspectable"


def test_a_batch_shares_one_bound_on_tokens():
    request = {"query": "{" + "a " * 6000 + "}"}
    assert [OPEN.send([request] * count).reason for count in (2, 3)] == ["allowed", "uninspectable"]


def test_large_honest_documents_and_doubling_fragments_pass():
    doubling = "".join(f"fragment F{n} on Q {{...F{n + 1} ...F{n + 1}}}" for n in range(60))
    for text in (get_introspection_query(), "{a" * 64 + "}" * 64, f"{{...F0}}{doubling}fragment F60 on Q {{a}}"):
        assert OPEN.send({"query": text}).reason == "allowed"


@pytest.mark.parametrize(
    "body",
    [
        {"query": "mutation rates in yeast"},
        {"query": '{job="api"} |= "error"'},
        {"query": {"match": {"title": "x"}}},
        {"query": "SELECT 1", "id": 3},
        {"id": "abc"},
        "type Point = { x: number }",
    ],
)
def test_other_apis_pass_except_where_graphql_is_expected(body):
    assert ANYWHERE.send(body).reason == "allowed"
    assert AT_PATH.send(body).reason == "uninspectable"
    assert ANYWHERE.send(body, target="/v4/graphql").reason == "uninspectable"


def test_only_reads_pass_a_declared_path_with_no_request():
    reasons = [AT_PATH.send(method=method).reason for method in ("GET", "OPTIONS", "POST", "DELETE")]
    assert reasons == ["allowed", "allowed", "uninspectable", "uninspectable"]


def test_a_syntax_error_is_journalled_without_the_document():
    detail = ANYWHERE.send({"query": "query ReadRepo { viewer(a: private words) }"}).refusal.rule
    assert "line 1" in detail
    assert "words" not in detail


@both
def test_a_websocket_is_refused(route):
    assert route.send(method="GET", websocket=True).reason == "upgrade_refused"
