"""Decrypted hosts: their rules, and real keys that the guest never holds."""

import asyncio
import base64
import gzip
import http.client
import json
import os
import socket
import ssl
import threading
import time
import zlib

import pytest
import websockets.asyncio.client
import websockets.exceptions
import websockets.sync.server

from airlock.certificates import Issuer, new_authority
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import ask, connect, placeholder, read_all
from tests.wire.models import AUTH, HOST, KEY, PLACEHOLDER, URL, configure_model, reason_of
from tests.wire.world import DECOY, OTHER_ORIGIN, Site, eventually

FORGE_KEY = "forge-real-41d8cd98f00b204e"
FORGE = {
    "l7": INTERCEPT,
    "credentials": [{"name": "forge", "from_env": "FORGE_TOKEN", "hosts": ["forge.test"], "header": "Private-Token"}],
}


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def stream(guard):
    """A model request whose response has begun."""
    client = guard.client(f"https://{HOST}")
    client.request("POST", "/v1/messages", b"{}", AUTH)
    return client.getresponse()


def two_events(go_on):
    def route(seen):
        seen.start()
        seen.chunk(b"data: first\n\n")
        go_on.wait(30)
        seen.chunk(f"data: {seen.headers['x-api-key']}\n\n".encode())
        seen.chunk(b"")

    return route


@pytest.fixture
def model(guard, world):
    configure_model(guard, FORGE, ["forge.test:443", "files.test"], secrets={"forge": FORGE_KEY})
    return world.site(HOST)


@pytest.fixture
def forge(model, world):
    return world.site("forge.test", OTHER_ORIGIN)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("x-api-key", str),
        ("X-Goog-Api-Key", str),
        ("Private-Token", str),
        ("Authorization", "Bearer {}".format),
        ("Authorization", "token {}".format),
        ("Authorization", lambda key: basic("x-access-token", key)),
        ("Authorization", lambda key: basic(key, "")),
    ],
)
def test_the_origin_gets_the_key_and_the_guest_sees_only_its_placeholder(guard, forge, name, form):
    response = guard.fetch("https://forge.test/echo", headers={name: form(placeholder("forge"))})
    assert forge.seen[0].headers[name.lower()] == form(FORGE_KEY)
    assert json.loads(response.body)["headers"][name.lower()] == form(placeholder("forge"))
    guard.event(kind="request", verdict="allow", host="forge.test", credential="forge")
    assert FORGE_KEY not in str(guard.events)


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("http://files.test/", AUTH),
        ("http://files.test/", {"Authorization": basic("me", PLACEHOLDER)}),
        ("https://forge.test/", AUTH),
        ("https://forge.test/", {"X-Note": f"is {placeholder('forge')}"}),
    ],
)
def test_a_placeholder_out_of_place_is_refused_and_stops_nothing_else(guard, world, forge, url, headers):
    files = world.site("files.test", DECOY)
    assert reason_of(guard.fetch(url, headers=headers)) == (403, "placeholder_misplaced")
    assert not files.seen and not forge.seen
    assert guard.fetch(URL, "POST", b"{}", AUTH).status == 200


@pytest.mark.parametrize(
    ("query", "headers"),
    [
        ("", {"x-api-key": "sk-stranger"}),
        ("", AUTH | {"Authorization": "Bearer sk-stranger"}),
        ("", AUTH | {"X_Api_Key": "sk-stranger"}),
        ("", AUTH | {"api-key": "sk-stranger"}),
        ("", {"x-api-key": f"sk-stranger, {PLACEHOLDER}"}),
        ("", {"Authorization": basic(PLACEHOLDER, "sk-stranger")}),
        ("", {"Authorization": basic("sk_live_4eC39HqLyjWDarjtT1zdp7dc", PLACEHOLDER)}),
        ("?key=sk-stranger", AUTH),
        ("?alt=sse&%6bey=sk-stranger", {}),
    ],
)
def test_a_strangers_key_is_refused_in_the_providers_own_shape(guard, model, query, headers):
    response = guard.fetch(URL + query, "POST", b"{}", headers)
    error = json.loads(response.body)
    assert reason_of(response) == (403, "foreign_key") and not model.seen
    assert (error["type"], error["error"]["type"]) == ("error", "permission_error")
    assert error["error"]["status"] == "PERMISSION_DENIED" and "$MODEL_KEY" in error["error"]["message"]
    assert "sk-stranger" not in str(guard.event(reason="foreign_key"))


def test_no_session_passes_either_way_at_a_bound_host(guard, forge):
    forge.routes["/"] = lambda seen: seen.reply(headers={"Set-Cookie": "session=mine"})
    response = guard.fetch("https://forge.test/", headers={"Cookie": "session=strangers"})
    assert "cookie" not in forge.seen[0].headers and "set-cookie" not in response.headers


def test_a_credential_with_no_value_is_named(guard, model):
    configure_model(guard, key="")
    response = guard.fetch(URL, "POST", b"{}", AUTH)
    assert reason_of(response) == (503, "secret_missing") and b"MODEL_KEY" in response.body and not model.seen


def test_a_key_never_goes_over_plain_http(guard, model):
    assert reason_of(guard.fetch(f"http://{HOST}:443/v1/messages", "POST", b"{}", AUTH)) == (403, "wrong_scheme")
    assert not any(server.connections for server in model.servers)


@pytest.mark.parametrize(
    "certificate", [lambda world: world.tls("other.test"), lambda _: Issuer(new_authority("x")).context(HOST, ())]
)
def test_an_origin_that_does_not_verify_gets_nothing(guard, world, certificate):
    site = Site()
    world.serve(HOST, 443, site, context=certificate(world))
    configure_model(guard)
    assert reason_of(guard.fetch(URL, "POST", b"{}", AUTH)) == (502, "upstream_tls") and not site.seen


def test_only_named_hosts_are_decrypted_and_common_clients_trust_both_kinds(guard, world, forge):
    world.site("files.test", DECOY)
    only_the_world = ssl.create_default_context(cadata=world.authority.certificate)
    only_the_world.wrap_socket(connect("files.test", 443), server_hostname="files.test").close()
    with pytest.raises(ssl.SSLCertVerificationError):
        only_the_world.wrap_socket(connect("forge.test", 443), server_hostname="forge.test")
    guard.event(reason="client_tls", host="forge.test")
    for url in ("https://files.test/", "https://forge.test/"):
        assert guard.fetch(url).status == 200
        assert guard.run("curl", "-fsS", url).returncode == 0


@pytest.mark.parametrize(
    ("coding", "encode"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
def test_an_echo_is_replaced_however_it_is_coded_and_divided(guard, model, coding, encode):
    def route(seen):
        seen.start(200, {"Transfer-Encoding": "chunked", "Content-Encoding": coding, "X-Echo": KEY})
        for byte in encode(f"<{KEY}>".encode()):
            seen.chunk(bytes([byte]))
            time.sleep(0.002)
        seen.socket.sendall(f"0\r\nX-Late: {KEY}\r\n\r\n".encode())

    model.routes["/v1/messages"] = route
    shown = guard.run("curl", "-sSi", "--http1.1", "--compressed", "-d{}", f"-Hx-api-key: {PLACEHOLDER}", URL).stdout
    assert KEY not in shown and f"<{PLACEHOLDER}>" in shown and f"X-Echo: {PLACEHOLDER}" in shown
    assert model.seen[0].headers["accept-encoding"] == "identity"


def test_a_response_that_cannot_be_searched_is_withheld(guard, model):
    model.routes["/v1/messages"] = lambda seen: seen.reply(KEY.encode(), headers={"Content-Encoding": "br"})
    response = guard.fetch(URL, "POST", b"{}", AUTH)
    assert reason_of(response) == (502, "unreadable_response") and KEY.encode() not in response.body


def test_a_redirect_is_the_guests_to_follow(guard, world, model):
    files = world.site("files.test", DECOY)
    model.routes["/v1/messages"] = lambda seen: seen.reply(status=307, headers={"Location": "http://files.test/"})
    assert guard.fetch(URL, "POST", b"{}", AUTH).status == 307 and not files.seen


def test_the_first_event_arrives_before_the_second_is_sent_and_a_new_key_drops_no_stream(guard, model):
    model.routes["/v1/messages"] = two_events(go_on := threading.Event())
    response = stream(guard)
    assert response.read(13) == b"data: first\n\n"
    configure_model(guard, key="sk-rotated-77e1b2c3d4\n")
    go_on.set()
    assert response.read() == f"data: {PLACEHOLDER}\n\n".encode()
    stream(guard).read()
    assert [seen.headers["x-api-key"] for seen in model.seen] == [KEY, "sk-rotated-77e1b2c3d4"]


def test_a_stream_that_a_new_policy_forbids_is_cut_and_does_not_look_complete(guard, model):
    model.routes["/v1/messages"] = two_events(go_on := threading.Event())
    response = stream(guard)
    response.read(13)
    guard.configure(allow=["files.test"])
    with pytest.raises((OSError, http.client.IncompleteRead)):
        response.read()
    go_on.set()
    guard.event(reason="policy_changed", host=HOST)


def test_a_request_that_the_guest_abandons_is_abandoned(guard, model):
    ended = threading.Event()

    def never(seen):
        try:
            seen.socket.recv(1)
        finally:
            ended.set()

    model.routes["/v1/messages"] = never
    client = guard.client(f"https://{HOST}")
    client.request("POST", "/v1/messages", b"{}", AUTH)
    eventually(lambda: model.seen)
    client.close()
    assert ended.wait(20) and guard.usage.flows == 0


@pytest.mark.parametrize("budget", [{}, {"budget": {"tokens": 10**9}}])
def test_request_bodies_arrive_unchanged_but_inflated_if_they_were_read(guard, model, budget):
    configure_model(guard, budget | {"model_endpoint": {"host": HOST, "credential": "main"}})
    large, quoting, packed = os.urandom(32 << 20), f'{{"text": "{PLACEHOLDER}"}}'.encode(), gzip.compress(b"{}")
    for body, headers in ((large, {}), (quoting, {}), (packed, {"Content-Encoding": "gzip"}), (iter([large]), {})):
        assert guard.fetch(f"https://{HOST}/upload", "POST", body, AUTH | headers).status == 200
    assert guard.fetch(URL, "POST", quoting, AUTH).status == 200
    assert [seen.body for seen in model.seen] == [large, quoting, b"{}" if budget else packed, large, quoting]
    assert model.seen[2].headers.get("content-encoding") == (None if budget else "gzip")


def test_rules_hold_for_every_request_on_a_connection(guard, world):
    site = world.site("api.test")
    rule = {"host": "api.test", "methods": ["GET"], "paths": ["/repos/*/readme"]}
    guard.configure({"l7": INTERCEPT | {"http": [rule]}}, ["api.test"])
    client, path = guard.client("https://api.test"), "/repos/a/readme"
    refused = [
        ask(client, path, "DELETE"),
        ask(client, "/repos/a/keys"),
        ask(client, f"{path}/../keys"),
        ask(client, path, headers={"Host": "other.test"}),
        ask(client, path, headers={"X-HTTP-Method-Override": "DELETE"}),
        ask(client, path, headers={"X_Original_URL": "/admin"}),
        ask(client, f"{path}?%5Fmethod=DELETE"),
        ask(client, path, headers={"Connection": "Upgrade", "Upgrade": "websocket"}),
    ]
    assert [response.headers["x-airlock-reason"] for response in refused] == [
        *("method_not_allowed", "path_not_allowed", "ambiguous_path", "name_mismatch"),
        *["method_override"] * 3,
        "upgrade_refused",
    ]
    assert not site.seen and ask(client, path).status == 200


def test_a_host_with_rules_takes_nothing_that_guard_cannot_judge(guard, model):
    with pytest.raises(ConnectionResetError), connect(HOST, 443) as sock:
        sock.sendall(b"\x00\x01 anything")
        read_all(sock)
    with pytest.raises(OSError):
        guard.trust().wrap_socket(connect(HOST, 443), server_hostname="files.test")
    guard.event(reason="not_tls_or_http"), guard.event(reason="name_mismatch")
    assert not any(server.connections for server in model.servers)


def test_a_websocket_to_the_model_gets_426(guard, model):
    async def ask_model():
        await websockets.asyncio.client.connect(f"wss://{HOST}/v1/messages", ssl=guard.trust(), additional_headers=AUTH)

    with pytest.raises(websockets.exceptions.InvalidStatus) as refusal:
        asyncio.run(ask_model())
    assert refusal.value.response.status_code == 426 and not model.seen


def test_a_websocket_passes_where_it_is_allowed_and_never_shows_the_key(guard, world, model):
    def talk(peer):
        for message in peer:
            peer.send(peer.request.headers["Private-Token"] if message == "key" else message)

    async def ask_forge():
        """The threaded client reads and writes one TLS socket at once, and now and then loses its request."""
        options = {"ssl": guard.trust(), "additional_headers": {"Private-Token": placeholder("forge")}}
        async with websockets.asyncio.client.connect("wss://forge.test/", **options) as peer:
            for message in ("ends like the key: forge-real", "x" * 500_000):
                await peer.send(message)
                assert await peer.recv() == message
            await peer.send("key")
            assert await peer.recv() == "*" * len(FORGE_KEY)

    world.dns.records["forge.test"] = [OTHER_ORIGIN]
    with websockets.sync.server.serve(talk, OTHER_ORIGIN, 443, ssl=world.tls("forge.test")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        asyncio.run(asyncio.wait_for(ask_forge(), 60))
    eventually(lambda: guard.usage.flows == 0)


def test_under_topology_outside_only_the_hosts_socket_reaches_the_model(guard, model):
    def from_host(path, headers=None):
        client = http.client.HTTPConnection("localhost")
        client.sock = socket.socket(socket.AF_UNIX)
        client.sock.connect(str(guard.folder / "broker.sock"))
        return ask(client, path, "POST", b"{}", headers)

    assert from_host("/v1/messages").status == 403
    address = socket.gethostbyname(HOST)
    configure_model(guard, {"topology": "outside"})
    with pytest.raises(OSError):
        guard.trust().wrap_socket(connect(address, 443), server_hostname=HOST)
    assert from_host("/v1/files").status == 403 and not model.seen
    responses = [from_host("/v1/messages", {"x-api-key": "unused"}), from_host("/v1/messages")]
    assert [response.status for response in responses] == [200, 200]
    assert (model.seen[0].headers["x-api-key"], model.seen[1].headers["authorization"]) == (KEY, f"Bearer {KEY}")
    assert model.seen[0].headers["host"] == HOST and KEY.encode() not in responses[0].body
