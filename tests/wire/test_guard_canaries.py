"""Canaries, and what the guest may see and ask for at guard.internal."""

import base64
import contextlib
import gzip
import json
import socket
import time

import pytest

from airlock.protocol import control
from tests.wire.guard import connect, read_all
from tests.wire.models import AUTH, HOST, KEY, URL, configure_model
from tests.wire.world import eventually

TOKEN, PLANTED = "AKIA7Q2M4X9ZLW3T8RVB", "Zq81-planted-in-a-file-77c0d2"
CANARIES = {"credentials": ["AWS_KEY"], "hostnames": ["*.trap.test"], "files": ["~/.aws/credentials"]}
INTERNAL = "http://guard.internal/"


def in_two_chunks(guard):
    def chunks():
        yield PLANTED[:10].encode()
        time.sleep(0.2)
        yield PLANTED[10:].encode()

    guard.fetch(URL, "POST", chunks(), AUTH)


def over_bare_tcp(_guard):
    with connect("files.test", 9) as sock:
        for piece in ("\x00" + PLANTED[:10], PLANTED[10:]):
            sock.sendall(piece.encode())
            time.sleep(0.1)
        read_all(sock)


def as_server_name(guard):
    guard.trust().wrap_socket(connect("files.test", 443), server_hostname="x.trap.test")


TRIPS = {
    "header": ("canary_credential", lambda guard: guard.fetch(URL, "POST", b"{}", {"x-api-key": TOKEN})),
    "basic": (
        "canary_credential",
        lambda guard: guard.fetch(
            "http://files.test/", headers={"Authorization": b"Basic " + base64.b64encode(f"me:{TOKEN}".encode())}
        ),
    ),
    "denied request": ("canary_credential", lambda guard: guard.fetch(f"http://files.test:81/?id={TOKEN}")),
    "question": ("canary_hostname", lambda _: socket.gethostbyname("a.trap.test")),
    "host header": ("canary_hostname", lambda guard: guard.fetch("http://files.test/", headers={"Host": "trap.test"})),
    "server name": ("canary_hostname", as_server_name),
    "proxy": ("canary_hostname", lambda guard: guard.run("curl", "-sx", "198.18.0.1:3128", "https://trap.test/")),
    "label": ("canary_file", lambda _: socket.gethostbyname(f"{PLANTED}.elsewhere.test")),
    "body": ("canary_file", lambda guard: guard.fetch(URL, "POST", json.dumps({"text": PLANTED}), AUTH)),
    "gzip": (
        "canary_file",
        lambda guard: guard.fetch(
            URL, "POST", gzip.compress(PLANTED.encode() * 9), AUTH | {"Content-Encoding": "gzip"}
        ),
    ),
    "two chunks": ("canary_file", in_two_chunks),
    "bare tcp": ("canary_file", over_bare_tcp),
}


@pytest.fixture
def armed(guard):
    values = {"AWS_KEY": TOKEN, "~/.aws/credentials": PLANTED}
    configure_model(guard, {"canaries": CANARIES}, ["files.test:7,9,80,443"], canaries=values)


@pytest.mark.parametrize("how", TRIPS)
def test_a_canary_is_refused_and_stops_everything_until_the_host_has_cut(guard, world, armed, how):
    reason, trip = TRIPS[how]
    model, files, received = world.site(HOST), world.site("files.test", "203.0.113.11"), []
    world.serve("files.test", 9, lambda sock: received.append(read_all(sock)), "203.0.113.11")
    world.serve("files.test", 7, lambda sock: (sock.sendall(b"hello"), read_all(sock)), "203.0.113.11")
    bystander = connect("files.test", 7)
    assert bystander.recv(5) == b"hello"
    with contextlib.suppress(OSError):
        trip(guard)
    with pytest.raises(ConnectionResetError):
        bystander.recv(1)
    guard.event(kind="canary", verdict="deny", reason=reason)
    assert not received and not any(seen.complete for seen in model.seen + files.seen)
    assert "canary" in guard.command(control.Beat()).error
    with pytest.raises(OSError):
        guard.fetch("http://files.test/")
    guard.command(control.Cut())
    assert guard.command(control.Beat()).error == ""
    assert guard.fetch(URL, "POST", json.dumps({"text": PLANTED[:-4]}), AUTH).status == 200
    assert len(guard.found(kind="canary")) == 1


@pytest.mark.parametrize(("body", "arrives"), [(PLANTED[::-1], True), (PLANTED, False)])
def test_nothing_of_a_short_request_leaves_before_its_body_has_been_searched(guard, world, armed, body, arrives):
    received = []
    world.serve("files.test", 80, lambda sock: received.append(sock.recv(4096)), "203.0.113.11")
    with connect("files.test", 80) as sock, contextlib.suppress(OSError):
        for piece in (
            f"POST / HTTP/1.1\r\nHost: files.test\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n",
            body[:9],
            body[9:],
        ):
            sock.sendall(piece.encode())
            time.sleep(0.2)
        read_all(sock)
    if arrives:
        assert eventually(lambda: received)[0].endswith(body.encode())
    else:
        guard.event(kind="canary", verdict="deny", reason="canary_file")
        assert received == []


def test_the_guest_sees_its_policy_and_its_denials_but_no_canary_or_key(guard, armed):
    guard.fetch("http://files.test:81/wanted")
    response = guard.fetch(INTERNAL)
    shown = json.loads(response.body)
    assert (shown["hash"], shown["policy"]["model"]["host"]) == (guard.revision.hash, HOST)
    assert (shown["denials"][0]["path"], shown["denials"][0]["reason"]) == ("/wanted", "port_not_allowed")
    assert not any("canary" in denial["reason"] for denial in shown.pop("denials"))
    assert not any(hidden in json.dumps(shown) for hidden in (KEY, TOKEN, "AWS_KEY", "trap.test", ".aws"))


def test_the_command_in_a_denial_makes_a_proposal_and_opens_nothing(guard, world):
    guard.configure(allow=["files.test:443"])
    site = world.site("files.test")
    command = guard.fetch("http://files.test/").body.decode().partition("approve: ")[2]
    command = command.replace("HOST:PORT", "HTTP://Files.Test/").replace("WHY", "docs" * 500)
    assert json.loads(guard.run("sh", "-c", command).stdout)["proposed"] == ["files.test:80"]
    event = guard.event(kind="proposal", entries=("files.test:80",), base_hash=guard.revision.base_hash)
    assert event.detail.startswith("docs") and len(event.detail) <= 600
    assert guard.fetch(f"{INTERNAL}proposals/1/approve", "POST").status == 404
    assert guard.fetch("http://files.test/").status == 403 and not site.seen


def test_what_is_not_a_proposal_is_refused_and_proposals_are_rationed(guard):
    guard.configure()

    def propose(body):
        return guard.fetch(f"{INTERNAL}proposals", "POST", body if isinstance(body, bytes) else json.dumps(body)).status

    good = {"allow": ["a.test"], "reason": "why"}
    bad = [b"\xff", b"[" * 5000, [], good | {"allow": ["*"]}, good | {"allow": [7]}, good | {"allow": ["a.test"] * 9}]
    bad += [good | {"approved": True}, good | {"reason": " "}, good | {"allow": "a.test"}, good | {"allow": ["\ud800"]}]
    assert [propose(body) for body in bad] == [400] * len(bad)
    assert propose(bytes(1 << 20)) == 413
    assert not guard.found(kind="proposal")
    assert [propose(good) for _ in range(11)][::10] == [202, 429]
    eventually(lambda: guard.found(kind="proposal"))
