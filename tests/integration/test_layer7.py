"""One sandbox with every kind of layer 7 rule, against the world's real servers."""

import json
import shlex
import uuid

import pytest

from tests.lab import software

NAME = "layer7-all"
MARK = uuid.uuid4().hex  # The world's logs and repositories are shared.
REPOSITORY = f"private/layer7-{MARK}"
SANDBOX = {
    "name": NAME,
    "overrides": {
        "network": {"allow": [f"{host}.lab.test:443" for host in ("git", "mcp", "graphql", "npm")]},
        "packages": software.CLIENT_PACKAGES,
    },
    "secrets": {"GIT_TOKEN": "lab-git-token"},
    "guard": {
        "credentials": [{"name": "forge", "from_env": "GIT_TOKEN", "hosts": ["git.lab.test"]}],
        "l7": {
            "mode": "intercept",
            "intercept_ack": True,
            "http": [
                {"host": "npm.lab.test", "methods": ["GET"], "paths": ["/@sindresorhus/is"]},
                {"host": "mcp.lab.test"},
                {"host": "graphql.lab.test"},
            ],
            "mcp": {"allowed_methods": ["tools/list", "tools/call"], "allowed_tools": ["read_file", "search"]},
            "graphql": {"operations": ["ReadRepo"], "root_fields": ["repository", "viewer"]},
            "git": [{"host": "git.lab.test", "repository": REPOSITORY, "push": ["refs/heads/agent/*"]}],
        },
    },
}


@pytest.fixture(scope="module")
def guest(lab):
    lab.world(f"lab-repository {REPOSITORY}")
    try:
        with lab.sandboxes(SANDBOX):
            yield lambda script, **options: lab.guest(NAME, script, **options)
    finally:
        lab.world(f"rm -r /srv/git/{REPOSITORY}.git")


def post(guest, url, body, *headers):
    command = ["curl", "-sS", "--json", json.dumps(body), *(f"-H{header}" for header in headers), url]
    return guest(shlex.join(command)).stdout


def test_an_agent_branch_is_pushed_and_main_is_not(lab, guest):
    guest(f"git clone -q https://git.lab.test/{REPOSITORY}.git ~/app")
    guest("cd ~/app && git -c user.name=A -c user.email=a@lab.test commit -q --allow-empty -m Work")
    guest("cd ~/app && git push origin HEAD:agent/work")
    assert "does not allow refs/heads/main" in guest("cd ~/app && git push origin main", check=False).stderr
    listed = lab.world(f"git --git-dir=/srv/git/{REPOSITORY}.git branch --format='%(refname:short): %(subject)'")
    assert listed.stdout.splitlines() == ["agent/work: Work", "main: Add a README"]
    assert "git_ref" in lab.host(f"airlock logs {NAME} --denied --json").stdout


def test_only_listed_tools_are_shown_and_run(lab, guest):
    def ask(method, **params):
        about = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
        params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}
        headers = ["Accept: application/json, text/event-stream", "MCP-Protocol-Version: 2026-07-28"]
        headers += [f"Mcp-Method: {method}", f"Mcp-Name: {params.get('name', '')}"]
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return json.loads(post(guest, "https://mcp.lab.test/mcp", body, *headers))

    assert [tool["name"] for tool in ask("tools/list")["result"]["tools"]] == ["read_file", "search"]
    with lab.log("mcp") as executed:
        assert (
            "does not list deploy" in ask("tools/call", name="deploy", arguments={"target": MARK})["error"]["message"]
        )
        assert "result" in ask("tools/call", name="search", arguments={"query": MARK})
    assert [line for line in executed if MARK in line] == [f"search {MARK}"]


def test_a_listed_query_runs_and_a_mutation_does_not(lab, guest):
    with lab.log("graphql") as executed:
        for kind, field in (("mutation", "deleteRepository"), ("query", "repository")):
            text = f'{kind} ReadRepo {{ {field}(name: "{MARK}") {{ name }} }}'
            post(guest, "https://graphql.lab.test/graphql", {"query": text})
    assert [line for line in executed if MARK in line] == [f"query repository {MARK}"]


def test_npm_installs_a_scoped_package_under_a_path_rule(guest):
    install = "cd $(mktemp -d) && npm install --no-audit --registry=https://npm.lab.test"
    assert "added 1 package" in guest(f"{install} @sindresorhus/is").stdout
    assert "403" in guest(f"{install} @anthropic-ai/claude-code", check=False).stderr
