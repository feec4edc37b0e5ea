"""`airlock explain` and Guard run one list of checks."""

import json
import subprocess
import sys

import pytest

from airlock.cli.explain import parse_question
from airlock.guard.config import Config
from airlock.guard.explain import explain
from airlock.library.codec import encode
from airlock.protocol.explain import Query
from tests.unit.checks import scripts
from tests.unit.checks.scripts import FORGE, PLACEHOLDER, TOOLS, Script
from tests.unit.inspectors.helpers import GRAPHQL

SETTINGS = scripts.settings(allow=["open.test"], l7=scripts.GUARD["l7"] | {"graphql": GRAPHQL})


def query(words, *headers, body="", address=None):
    return Query(SETTINGS, parse_question(tuple(words.split()), address), headers, body)


@pytest.mark.parametrize(
    ("method", "target", "header", "body", "reason"),
    [
        ("GET", "/docs?page=2", "Accept: */*", b"", "allowed"),
        ("GET", "/docs?_method=PUT", "Accept: */*", b"", "method_override"),
        ("GET", "/docs?key=sk-stranger", "Accept: */*", b"", "foreign_key"),
        ("GET", "/docs?query={secrets}", "Accept: */*", b"", "graphql_operation"),
        ("GET", "/docs", f"X-Api-Key: {PLACEHOLDER.decode()}", b"", "allowed"),
        ("GET", "/docs", "X-Api-Key: sk-stranger", b"", "foreign_key"),
        ("POST", "/mcp", "Content-Type: application/json", scripts.rpc("tools/call", name="search"), "allowed"),
        ("POST", "/mcp", "Content-Type: application/json", scripts.rpc("tools/call", name="deploy"), "mcp_tool"),
    ],
)
def test_explain_says_what_guard_does(method, target, header, body, reason):
    name, value = header.encode().split(b": ")
    done = Script(TOOLS, target, body, ((name.lower(), value),), method).run(Config(SETTINGS))
    said = explain(query(f"{method} https://{TOOLS}{target}", header, body=body.decode()))
    assert said.reason == done.reason == reason
    assert said.origin.startswith("guard.l7.") == reason.startswith(("mcp", "graphql"))


@pytest.mark.parametrize(
    ("asked", "reason", "carried"),
    [
        (query("open.test"), "allowed", ""),
        (query("trap.test"), "canary_hostname", ""),
        (query("open.test:22"), "allowed", "tunnelled"),
        (query("https://open.test/?_method=PUT"), "allowed", "tunnelled"),
        (query("http://open.test/"), "allowed", "read as plain HTTP, its body subject to the MCP rules"),
        (query("http://open.test/", "Host: other.test"), "name_mismatch", ""),
        (query("http://open.test/", "Upgrade: WebSocket"), "upgrade_refused", ""),
        (query("http://open.test/", "a b: c"), "bad_request", ""),
        (query("É€ http://open.test/"), "bad_request", ""),
        (query("CONNECT http://open.test/"), "bad_request", ""),
        (query("https://open.test/", address="10.0.0.1"), "private_address", ""),
        (query(f"POST https://{FORGE}/graphql", body=None), "allowed", "decrypted, with the credential main, its body"),
        (query("POST https://model.test/v1/messages", body=None), "allowed", "brokered as the model"),
    ],
    ids=lambda value: str(value.question) if isinstance(value, Query) else "",
)
def test_explain_says_how_it_would_be_carried(asked, reason, carried):
    said = explain(asked)
    assert said.reason == reason and said.carried.startswith(carried) and bool(said.carried) == bool(carried)


def test_the_process_answers_in_json():
    text = json.dumps(encode(query(f"https://{TOOLS}/?_method=PUT")))
    done = subprocess.run(
        [sys.executable, "-I", "-m", "airlock.guard.explain"], input=text.encode(), capture_output=True
    )
    assert json.loads(done.stdout)["reason"] == "method_override"
