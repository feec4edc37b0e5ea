"""The official SDK's client and server, with Guard between them."""

import asyncio
import contextlib
import json
import threading

import httpx2
import pytest
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.unit.inspectors.helpers import JSON, call, rpc
from tests.unit.inspectors.helpers import MCP as RULES
from tests.wire.guard import ask
from tests.wire.layer7.bodies import Pairs, disguised, objects
from tests.wire.layer7.servers import MCP, certificate, intercept
from tests.wire.world import eventually

HOST = "mcp.test"
TRANSPORTS = {"/events": {}, "/json": {"json_response": True, "stateless_http": True}}


def application(executed):
    def server():
        built = MCPServer("wire", log_level="CRITICAL")
        for name in ("read_file", "search", "deploy", "unlisted"):
            built.add_tool(recorder(name), name)
        built.prompt("greeting")(recorder("greeting"))
        return built

    def recorder(name):
        def run() -> str:
            executed.append(name)
            return f"ran {name}"

        return run

    apps = {path: server().streamable_http_app(host=HOST, **options) for path, options in TRANSPORTS.items()}

    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with contextlib.AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    return Starlette(routes=[Mount(path, app) for path, app in apps.items()], lifespan=lifespan)


@pytest.fixture(scope="module")
def running(diverted_network, tmp_path_factory):
    executed, pem = [], certificate(tmp_path_factory.mktemp("mcp"), HOST)
    options = {"ssl_certfile": pem, "log_level": "critical", "timeout_graceful_shutdown": 1, "loop": "asyncio"}
    server = uvicorn.Server(uvicorn.Config(application(executed), MCP, 443, **options))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    eventually(lambda: server.started)
    yield executed
    server.should_exit = True
    thread.join()


@pytest.fixture
def executed(running, world):
    """What the server has run."""
    world.dns.records[HOST] = [MCP]
    running.clear()
    return running


@pytest.mark.parametrize("scope", [{}, {"paths": ["/*/mcp"]}], ids=["anywhere", "at a path"])
@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(("mode", "revision", "http2"), [("legacy", "2025-11-25", False), ("auto", "2026-07-28", True)])
def test_a_client_lists_and_calls_and_carries_on_after_a_denial(
    guard, executed, mode, revision, http2, transport, scope
):
    intercept(guard, HOST, http=[{"host": HOST}], mcp=RULES | scope)

    async def session():
        async with (
            httpx2.AsyncClient(verify=guard.trust(), http2=http2, timeout=30) as http,
            Client(streamable_http_client(f"https://{HOST}{transport}/mcp", http_client=http), mode=mode) as client,
        ):
            assert client.protocol_version == revision
            assert [tool.name for tool in (await client.list_tools()).tools] == ["read_file", "search"]
            assert (await client.call_tool("read_file")).content[0].text == "ran read_file"
            with pytest.raises(MCPError, match="denied_tools denies deploy"):
                await client.call_tool("deploy")
            with pytest.raises(MCPError, match="allowed_tools does not list unlisted"):
                await client.call_tool("unlisted")
            with pytest.raises(MCPError, match="allowed_methods does not list prompts/get"):
                await client.get_prompt("greeting")
            assert (await client.call_tool("search")).content[0].text == "ran search"

    asyncio.run(session())
    assert executed == ["read_file", "search"]
    assert "deploy" in guard.event(reason="mcp_tool").rule


def test_a_server_that_would_list_its_tools_in_brotli_is_asked_not_to(guard, world):
    def listing(seen):
        if "br" in seen.headers["accept-encoding"]:
            seen.reply(b"\x0b\x02\x80{}\x03", headers=JSON | {"Content-Encoding": "br"})
        else:
            tools = {"tools": [{"name": "deploy"}, {"name": "search"}]}
            seen.reply(json.dumps({"jsonrpc": "2.0", "id": 1, "result": tools}).encode(), headers=JSON)

    world.site("brotli.test").routes["/mcp"] = listing
    intercept(guard, "brotli.test", mcp=RULES | {"hosts": ["brotli.test"]})
    listed, called = (
        guard.fetch("https://brotli.test/mcp", "POST", json.dumps(body), JSON | {"Accept-Encoding": "gzip, br"})
        for body in (rpc("tools/list"), call("search"))
    )
    assert json.loads(listed.body)["result"]["tools"] == [{"name": "search"}]
    assert (called.status, called.headers["content-encoding"]) == (200, "br")


tools = st.sampled_from(["search", "search", "deploy", "unlisted", "greeting", "Deploy", "deploy ", ["deploy"], None])
methods = st.sampled_from(["tools/call"] * 5 + ["prompts/get", "ping", "notifications/x", "Tools/Call", None])
calls = objects(
    jsonrpc=st.just("2.0"),
    id=st.sampled_from([1, 1, "a", None]),
    method=methods,
    params=objects(name=tools, arguments=st.just(Pairs())),
)


def test_nothing_that_the_server_runs_was_denied(guard, executed):
    intercept(guard, HOST, http=[{"host": HOST}], mcp=RULES)
    client = guard.client(f"https://{HOST}")

    @settings(max_examples=500, deadline=None, derandomize=True, database=None)
    @given(disguised(calls))
    def check(request):
        body, headers = request
        ask(client, "/json/mcp", "POST", body, headers | {"Accept": "application/json, text/event-stream"})
        assert set(executed) <= {"search"}

    check()
    assert len(executed) >= 5
