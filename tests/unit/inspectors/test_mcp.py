import base64
import json

import pytest

from airlock.guard.messages import Chunk, Response
from tests.unit.inspectors.helpers import FORM, JSON, MCP, Route, call, rpc

ANYWHERE, AT_PATH = Route(mcp=MCP), Route(mcp=MCP | {"paths": ["/api"]})
both = pytest.mark.parametrize("route", [ANYWHERE, AT_PATH], ids=["anywhere", "at a path"])


@both
@pytest.mark.parametrize(
    "body",
    [
        rpc("initialize"),
        rpc("server/discover"),
        rpc("ping"),
        rpc("tools/list"),
        call("search", name="deploy", method="x"),
        [call("search"), call("read_file", 2)],
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 7, "result": {}},
        {"jsonrpc": "2.0", "id": 7, "error": {"code": 1, "message": "no"}},
    ],
)
def test_listed_calls_and_lifecycle_messages_pass(route, body):
    assert route.send(body).reason == "allowed"


@both
@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_the_stream_and_the_end_of_a_session_pass(route, method):
    assert route.send(method=method, headers={"mcp-session-id": "s"}).reason == "allowed"


@both
@pytest.mark.parametrize(
    ("body", "reason"),
    [(call("deploy", "a"), "mcp_tool"), (call("unlisted", "a"), "mcp_tool"), (rpc("prompts/get", "a"), "mcp_method")],
)
def test_a_denial_is_an_error_under_the_same_id_with_status_200(route, body, reason):
    outcome = route.send(body)
    assert (outcome.reason, outcome.refusal.status, outcome.forwarded) == (reason, 200, None)
    assert outcome.answer["id"] == "a"
    assert "l7.mcp." in outcome.answer["error"]["message"]


def test_one_denied_member_denies_a_batch_and_every_request_gets_an_answer():
    outcome = ANYWHERE.send([call("search", 0), {"jsonrpc": "2.0", "method": "notifications/x"}, call("deploy", 2)])
    assert [error["id"] for error in outcome.answer] == [0, 2]
    assert outcome.forwarded is None


def test_a_denied_call_with_no_id_gets_an_error_status():
    assert ANYWHERE.send({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "deploy"}}).refusal.status == 403


def test_a_star_allows_any_tool_and_deny_wins():
    route = Route(mcp={"allowed_methods": ["*"], "allowed_tools": ["*"], "denied_tools": ["deploy"]})
    reasons = [route.send(call(name)).reason for name in ("other", "deploy", "DEPLOY", "deploy\0", "deploy\n")]
    assert reasons == ["allowed", "mcp_tool", "mcp_tool", "uninspectable", "uninspectable"]


@both
@pytest.mark.parametrize(
    "body",
    [
        '{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call","params":{"name":"deploy"}}',
        '{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call","params":{"name":"deploy"}}',
        '{"jsonrpc":"2.0","id":1,"result":{},"METHOD":"tools/call","params":{"name":"deploy"}}',
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","name":"deploy"}}',
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","n\\u0061ME":"deploy"}}',
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search"},"param\u017f":{"name":"deploy"}}',
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["deploy"]}',
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":["deploy"]}}',
        '{"jsonrpc":"2.0","id":1,"method":["tools/call"],"result":1,"params":{"name":"deploy"}}',
        json.dumps(call("search")) + json.dumps(call("deploy")),
        json.dumps([call("search"), [call("deploy")]]),
        json.dumps([call("search")] * 101),
        "/* */" + json.dumps(call("deploy")),
        "{method: 'tools/call', params: {name: 'deploy'}}",
        json.dumps(call("deploy"))[:-1] + ',"deep":' + "[" * 50_000 + "]" * 50_000 + "}",
    ],
    ids=lambda body: body[:90],
)
def test_what_servers_could_read_differently_is_refused(route, body):
    outcome = route.send(body)
    assert (outcome.reason, outcome.forwarded) == ("uninspectable", None)


def test_a_call_is_judged_without_its_version():
    assert ANYWHERE.send({"method": "tools/call", "params": {"name": "deploy"}, "id": 1}).reason == "mcp_tool"


def test_a_call_in_a_url_or_a_form_is_refused():
    fields = "jsonrpc=2.0&method=tools/call&params[name]=deploy"
    assert ANYWHERE.send(method="GET", target=f"/api?{fields}").reason == "uninspectable"
    assert ANYWHERE.send(fields, headers=FORM).reason == "uninspectable"
    assert ANYWHERE.send(call("search", text=f"&{fields}&"), headers=FORM).reason == "uninspectable"
    assert ANYWHERE.send(call("search", text=f"&{fields}&")).reason == "allowed"


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ([("mcp-method", "tools/call"), ("mcp-name", "search")], "allowed"),
        ([("mcp-name", f"=?base64?{base64.b64encode(b'search').decode()}?=")], "allowed"),
        ([("mcp-name", f"=?base64?{base64.b64encode(b'deploy').decode()}?=")], "uninspectable"),
        ([("mcp-name", "=?base64?!?=")], "uninspectable"),
        ([("mcp-name", "search"), ("mcp-name", "deploy")], "uninspectable"),
        ([("mcp-method", "tools/list")], "uninspectable"),
    ],
)
def test_headers_must_agree_with_the_body(headers, reason):
    assert ANYWHERE.send(call("search"), headers=[*JSON.items(), *headers]).reason == reason


def test_headers_alone_call_nothing():
    assert ANYWHERE.send(method="GET", headers={"mcp-method": "tools/call"}).reason == "uninspectable"


@pytest.mark.parametrize("body", [{"method": "card", "id": 4}, b"\x82\xa6method", "plain words", b""])
def test_other_bodies_pass_except_at_a_declared_path(body):
    assert ANYWHERE.send(body).reason == "allowed"
    assert AT_PATH.send(body).reason != "allowed"
    assert AT_PATH.send(body, target="/other").reason == "allowed"


@both
def test_a_websocket_is_refused(route):
    assert route.send(method="GET", websocket=True).reason == "upgrade_refused"


def test_a_websocket_passes_beside_a_declared_path():
    assert AT_PATH.send(method="GET", target="/chat", websocket=True).reason == "allowed"


def listing(*names):
    return {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": name} for name in names], "nextCursor": "n"}}


def respond(pipeline, kind):
    """Gives a function from a piece of the response's body to what the guest gets for it."""
    assert pipeline.reads_response
    pipeline.response_head(Response(200, ((b"content-type", kind),), None))
    return lambda data, end: b"".join(chunk.data for chunk in pipeline.response_body(Chunk(data, end)))


def rewritten(pipeline, kind, body, piece):
    feed = respond(pipeline, kind)
    return b"".join(feed(body[at : at + piece], at + piece >= len(body)) for at in range(0, len(body), piece))


@pytest.mark.parametrize("piece", [1, 7, 4096])
def test_denied_tools_are_dropped_from_a_json_list(piece):
    body = json.dumps(listing("search", "deploy", "unlisted")).encode()
    result = rewritten(ANYWHERE.send(rpc("tools/list")).pipeline, b"application/json", body, piece)
    assert json.loads(result) == listing("search")


@pytest.mark.parametrize("piece", [1, 7, 4096])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_denied_tools_are_dropped_from_a_resumed_event_stream(piece, newline):
    data = [f"data: {line}" for line in json.dumps(listing("deploy", "search"), indent=1).splitlines()]
    body = newline.join(["data: other", "", "event: message", "id: 4", *data, "", ""]).encode()
    pipeline = ANYWHERE.send(method="GET", headers={"accept": "text/event-stream"}).pipeline
    lines = rewritten(pipeline, b"text/event-stream", body, piece).decode().splitlines()
    assert lines[:4] == ["data: other", "", "event: message", "id: 4"]
    assert [json.loads(lines[4].removeprefix("data: ")), *lines[5:]] == [listing("search"), ""]


def test_events_and_keep_alives_go_on_as_they_come():
    feed = respond(ANYWHERE.send(rpc("tools/list")).pipeline, b"text/event-stream")
    assert feed(b":\r\n", False) == b":\r\n"
    assert feed(b"data: tools\n\ndata: {", False) == b"data: tools\n\n"


def test_the_answer_to_a_call_is_left_alone():
    assert not ANYWHERE.send(call("search")).pipeline.reads_response
