"""A server on graphql-core that takes a request in any form at all, with Guard before it."""

import contextlib
import gzip
import json
from urllib.parse import parse_qsl, urlencode

import pytest
from graphql import build_schema, graphql_sync
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.inspectors.helpers import GRAPHQL, MCP
from tests.wire.guard import ask
from tests.wire.layer7.bodies import disguised, objects
from tests.wire.layer7.servers import flat_memory, intercept

HOST = "api.test"
SCHEMA = build_schema("""
    type Query { viewer: String, repository: String, secrets: String }
    type Mutation { viewer: String, wipe: String }
""")


def requests_in(seen):
    body = gzip.decompress(seen.body) if "content-encoding" in seen.headers else seen.body
    url, kind = dict(parse_qsl(seen.target.partition("?")[2])), seen.headers.get("content-type", "")
    if "graphql" in kind:
        return [{"query": body.decode()} | url]
    if "form" in kind or not body:
        return [dict(parse_qsl(body.decode())) | url]
    with contextlib.suppress(ValueError):
        text = body.decode(json.detect_encoding(body)).removeprefix("/**/").lstrip()
        value, _ = json.JSONDecoder().raw_decode(text)
        members = value if isinstance(value, list) else [value]
        return [{key.lower().replace("name", "Name"): item for key, item in each.items()} | url for each in members]
    return []


@pytest.fixture
def executed(guard, world):
    """Each root field that the server has resolved, with its operation's kind and name."""
    resolved = []

    def resolve(_, info):
        resolved.append((info.operation.operation.value, getattr(info.operation.name, "value", ""), info.field_name))
        return "value"

    def endpoint(seen):
        results = [
            graphql_sync(
                SCHEMA, each.get("query", ""), operation_name=each.get("operationName"), field_resolver=resolve
            )
            for each in requests_in(seen)
        ]
        seen.reply(json.dumps([result.formatted for result in results]).encode())

    world.site(HOST).routes["/v1"] = endpoint
    intercept(guard, HOST, http=[{"host": HOST}], graphql=GRAPHQL, mcp=MCP)
    return resolved


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_listed_queries_run_and_others_get_an_error_in_graphqls_own_shape(guard, executed, version):
    def post(text):
        body = json.dumps({"query": text})
        return json.loads(guard.run("curl", "-s", version, "--json", body, f"https://{HOST}/v1").stdout)

    assert post("query ReadRepo { viewer }") == [{"data": {"viewer": "value"}}]
    assert "does not list secrets" in post("query ReadRepo { viewer: secrets }")["errors"][0]["message"]
    assert "does not list Other" in post("query Other { viewer }")["errors"][0]["message"]
    assert "allow_mutations" in post("mutation ReadRepo { viewer }")["errors"][0]["message"]
    assert executed == [("query", "ReadRepo", "viewer")]
    assert guard.event(reason="graphql_mutation")


@pytest.mark.parametrize("option", ["--data-binary", "--json", "--form"])
def test_a_large_upload_to_the_same_host_streams(guard, executed, tmp_path, option):
    (upload := tmp_path / "upload").write_bytes(b'["' + b"x" * (48 << 20) + b'"]')
    source = f"file=@{upload}" if option == "--form" else f"@{upload}"
    with flat_memory(guard, 40):
        answer = guard.run("curl", "-s", option, source, f"https://{HOST}/upload").stdout
    assert json.loads(answer)["length"] >= upload.stat().st_size


def test_a_mutation_behind_megabytes_of_padding_never_runs(guard, executed, tmp_path):
    (padded := tmp_path / "padded").write_text(json.dumps({"pad": "x" * (6 << 20), "query": "mutation { wipe }"}))
    assert "at most 4 MiB" in guard.run("curl", "-s", "--json", f"@{padded}", f"https://{HOST}/v1").stdout
    assert not executed


fields = st.sampled_from(
    ["viewer"] * 6 + ["repository", "secrets", "wipe", "viewer: secrets", "a: viewer", "__typename", "...F", "...G"]
)
gaps = st.sampled_from([" "] * 6 + [",", "\n", "\ufeff ", " # secrets }\n", " #\r", " @skip(if: false) "])
selections = st.recursive(
    st.builds(str.__add__, fields, gaps),
    lambda inner: (
        st.builds(str.__mod__, st.sampled_from(["... {%s}", "... on Query {%s}"]), inner)
        | st.builds(str.__add__, inner, inner)
    ),
    max_leaves=3,
)
headings = st.sampled_from(
    ["query ReadRepo"] * 6 + ["", "query", "query Other", "mutation ReadRepo", '"d" query Other']
)
names = st.sampled_from(["ReadRepo", "ReadRepo", None, "Other", ""])


@st.composite
def documents(draw):
    text = " ".join(f"{draw(headings)} {{{draw(selections)}}}" for _ in range(draw(st.sampled_from([1, 1, 2]))))
    for name in "FG":
        if f"...{name}" in text:
            text += f" fragment {name} on Query {{{draw(selections)}}}"
    return text


forms = st.lists(st.tuples(st.just("query"), documents()) | st.tuples(st.just("operationName"), names), max_size=3)
bodies = st.one_of(
    disguised(objects(query=documents(), operationName=names)),
    st.tuples(documents().map(str.encode), st.just({"Content-Type": "application/graphql"})),
    st.tuples(forms.map(urlencode), st.just({"Content-Type": "application/x-www-form-urlencoded"})),
)


def test_nothing_that_the_server_runs_was_denied(guard, executed):
    client = guard.client(f"https://{HOST}")

    @settings(max_examples=500, deadline=None, derandomize=True, database=None)
    @given(st.one_of(st.tuples(st.just([]), bodies), st.tuples(forms, bodies | st.just((None, {})))))
    def check(request):
        url, (body, headers) = request
        ask(client, f"/v1?{urlencode(url)}", "POST" if body else "GET", body, headers)
        assert set(executed) <= {("query", "ReadRepo", "viewer"), ("query", "ReadRepo", "repository")}

    check()
    assert len(executed) >= 20
