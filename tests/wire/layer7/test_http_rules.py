"""Which hosts are decrypted, and what method and path rules do to ordinary clients."""

import asyncio
import contextlib
import json
import threading
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus
from websockets.sync.server import serve

from tests.unit.inspectors.helpers import GRAPHQL, MCP
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import ask
from tests.wire.layer7.servers import NGINX, intercept, nginx
from tests.wire.world import ORIGIN, OTHER_ORIGIN

HOST = "api.test"
each_version = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


def issuer(guard, host):
    with contextlib.closing(guard.client(f"https://{host}")) as client:
        assert ask(client).status == 200
        return client.sock.getpeercert()["issuer"][0][0][1]


def statuses(guard, *arguments):
    return guard.run("curl", "-so/dev/null", "-w%{http_code} ", *arguments).stdout.split()


def test_only_hosts_that_a_rule_names_are_decrypted(guard, world):
    world.site(HOST), world.site("other.test", OTHER_ORIGIN)
    guard.configure(allow=[HOST, "other.test"])
    assert issuer(guard, HOST) == "Airlock CA for the world"
    guard.configure({"l7": INTERCEPT | {"http": [{"host": HOST}], "mcp": MCP}}, [HOST, "other.test"])
    assert [issuer(guard, host) for host in (HOST, "other.test")] == ["Airlock CA for wire", "Airlock CA for the world"]


def test_rules_apply_to_every_request_on_a_connection(guard, world):
    site = world.site(HOST)
    intercept(guard, HOST, http=[{"host": HOST, "methods": ["GET", "HEAD"], "paths": ["/repos/*/readme"]}])
    client = guard.client(f"https://{HOST}")
    asked = [
        ("/repos/a/readme", "GET"),
        ("/repos/a/keys", "GET"),
        ("/repos/a/readme", "DELETE"),
        ("/repos/b/readme", "HEAD"),
    ]
    assert [ask(client, *request).status for request in asked] == [200, 403, 403, 200]
    assert [seen.target for seen in site.seen] == ["/repos/a/readme", "/repos/b/readme"]
    assert site.servers[1].connections == 1


@each_version
def test_a_read_only_api_can_be_read_and_not_written(guard, world, version):
    site = world.site(HOST)
    guard.configure({"policy_template": "read_only_api", "allowlist": [f"{HOST}:443"], "l7": INTERCEPT})
    attempts = [[], ["--head"], ["-dx"], ["-XPUT"], ["-XDELETE"]]
    found = [statuses(guard, version, *attempt, f"https://{HOST}/")[0] for attempt in attempts]
    assert found == ["200", "200", "403", "403", "403"]
    assert [seen.method for seen in site.seen] == ["GET", "HEAD"]


@each_version
def test_no_override_turns_an_allowed_request_into_another(guard, world, version):
    site = world.site(HOST)
    intercept(guard, HOST, http=[{"host": HOST, "methods": ["GET", "POST"], "paths": ["/a"]}])
    for name in ("X-HTTP-Method-Override", "X-HTTP-Method", "x_method_override", "X-Original-URL"):
        assert statuses(guard, version, "-dx", f"-H{name}: DELETE", f"https://{HOST}/a") == ["403"]
    assert statuses(guard, version, "-dx", f"https://{HOST}/a?%5Fmethod=DELETE") == ["403"]
    assert statuses(guard, version, "-dx", f"https://{HOST}/a") == ["200"]
    assert len(site.seen) == 1 and guard.event(reason="method_override")


@pytest.fixture
def echo(world):
    """The paths of the WebSockets that were opened."""
    opened = []

    def talk(socket):
        opened.append(socket.request.path)
        for message in socket:
            socket.send(message)

    world.dns.records[HOST] = [ORIGIN]
    with serve(talk, ORIGIN, 443, ssl=world.tls(HOST)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield opened


def test_websockets_pass_but_never_on_a_read_only_mcp_or_graphql_route(guard, echo):
    rules = [{"host": HOST, "paths": ["/chat", "/mcp", "/gql"]}, {"host": HOST, "methods": ["GET"], "paths": ["/read"]}]
    intercept(guard, HOST, http=rules, mcp=MCP | {"paths": ["/mcp"]}, graphql=GRAPHQL | {"paths": ["/gql"]})

    async def chat(path):
        """Not the threaded client, whose two threads race on one TLS socket and now and then lose the handshake."""
        async with connect(f"wss://{HOST}{path}", ssl=guard.trust()) as socket:
            for message in ("hello", bytes(range(256)) * 2048):
                await socket.send(message)
                assert await socket.recv() == message

    asyncio.run(chat("/chat"))
    for path in ("/read", "/mcp", "/gql", "/other"):
        with pytest.raises(InvalidStatus, match="403"):
            asyncio.run(chat(path))
    assert echo == ["/chat"]


NAMES = ["repos", "a", "readme", "secret", "@scope", "pkg", "READMe", "readme.x", "", ".", "..", "...", "..;", " ", "*"]
SEPARATORS = ["/"] * 6 + ["//", "%2f", "%2F", "\\", "%5c", "%252f", ";", "?", "#", "%3f", "%23", "%00", "%0a", "%c0%af"]
SPELLINGS = [str, str, quote, lambda name: "".join(f"%{byte:02x}" for byte in name.encode())]
segments = st.builds(lambda spell, name: spell(name).replace(" ", "%20"), *map(st.sampled_from, (SPELLINGS, NAMES)))
steps = st.lists(st.builds(str.__add__, st.sampled_from(SEPARATORS), segments), max_size=5).map("".join)
starts = st.sampled_from(["/repos/a/readme", "/@scope/pkg", "/@scope%2fpkg", "/@scope", "/repos/a", "/repos", "/"])
paths = st.builds(lambda *parts: "".join(parts), starts, steps, st.sampled_from(["", "/readme", "/secret"]))


def test_what_nginx_serves_is_never_outside_the_rule_that_allowed_the_request(guard, world, tmp_path):
    world.dns.records[HOST] = [NGINX]
    intercept(guard, HOST, http=[{"host": HOST, "paths": ["/repos/*/readme", "/@scope/pkg"]}])
    client, served = guard.client(f"https://{HOST}"), []

    @settings(max_examples=1000, deadline=None, derandomize=True, database=None)
    @given(paths)
    @example("/repos/a/readme/%2e%2e/secret")
    @example("/repos/a%2fsecret/readme")
    @example("/repos//readme/secret")
    def check(path):
        response = ask(client, path)
        if response.status == 200:
            served.append(path)
            match response.body.decode("latin-1").split("/")[1:]:
                case ["repos", _, "readme", *rest] | ["@scope", "pkg", *rest]:
                    assert ".." not in rest
                case outside:
                    pytest.fail(f"{path} was served as {json.dumps(outside)}")

    with nginx(tmp_path, HOST, "return 200 $uri;"):  # The path by which nginx picks a location and a file.
        check()
    assert "/@scope%2fpkg" in served and len(served) > 50
