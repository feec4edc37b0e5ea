"""Claude Code on Bedrock and on Vertex, run by a user who is not root, against stand-ins that verify what they get."""

import json
import secrets
import shlex
import time
from contextlib import contextmanager

import pytest

from tests.integration.leaks import Search
from tests.lab import software
from tests.lab.driver import eventually
from tests.lab.terminal import Terminal

from .test_terminal import COMPLAINT, LAST, PROJECT, SLOW, say

USER = "clouds-ann"
KEY_ID, BEARER = "ASIA" + secrets.token_hex(8).upper(), "ABSK" + secrets.token_hex(24)
SECRET, SESSION, PASSWORD = (f"{secrets.token_urlsafe(15)}/+{secrets.token_hex(9)}" for _ in range(3))
STRANGERS = "ABSK" + secrets.token_hex(24)  # the stand-in would take it
ACCOUNTS = f"aws {KEY_ID} {SECRET} {SESSION}\nbedrock {BEARER}\nbedrock {STRANGERS}\ngoogle my-project {PASSWORD}\n"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": SESSION}
LIFETIME = 60  # seconds, of a token of Vertex's

CLAUDE = {"image": "lab/debian", "agent": "claude", "overrides": {"packages": software.AGENT_PACKAGES}}
BEDROCK = CLAUDE | {"agent_provider": "bedrock", "env": {"AWS_REGION": "eu-central-1"}}
GET_TOKEN = f"curl -fsS --data-binary @$HOME/.password https://tokens.clouds.test/{LIFETIME} | tr -d '\"'"
VERTEX = CLAUDE | {
    "agent_provider": "vertex",
    "env": {"CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "my-project"},
    "guard": {"credentials": [{"name": "model", "from_command": ["sh", "-c", GET_TOKEN], "renew": "15s"}]},
}
SANDBOXES = {
    "signed": BEDROCK | {"secrets": AWS_KEYS},
    "bearer": BEDROCK | {"secrets": {"AWS_BEARER_TOKEN_BEDROCK": BEARER}},
    "vertex": VERTEX,
}
TURN = "claude --allowedTools Bash,WebSearch --permission-mode default --print"
SEARCH = """'USE[ToolSearch {"query": "select:WebSearch"}] USE[WebSearch {"query": "needle"}]'"""

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module", autouse=True)
def accounts(lab):
    lab.command("add", "clouds")
    lab.world("cat >> /etc/lab/clouds.keys", stdin=ACCOUNTS)
    lab.host(f"useradd -m {USER} && runuser -l {USER}", stdin=f"echo {PASSWORD} > .password\n{PROJECT}")
    yield
    lab.world("cd /etc/lab; grep -vxFf - clouds.keys > clouds.kept; mv clouds.kept clouds.keys", stdin=ACCOUNTS)
    lab.host(f"userdel -rf {USER}")


def declared(kind, name, **guard):
    sandbox = SANDBOXES[kind]
    return sandbox | {"name": name, "owner": USER, "guard": sandbox.get("guard", {}) | guard}


def does(lab, script, check=True):
    return lab.host(f"runuser -l {USER} -c {shlex.quote(script)}", check=check)


def inside(lab, name, script, check=True):
    return does(lab, f"airlock exec {name} -- timeout {SLOW} bash -c {shlex.quote(script)}", check)


@contextmanager
def received(lab):
    """The calls that reached the clouds."""
    calls = []
    with lab.log("clouds") as lines:
        yield calls
    calls += [call for call in map(json.loads, lines) if "issued" not in call]


def denials(lab, name):
    """The reasons for all that was refused so far."""
    mark = f"{secrets.token_hex(4)}.{LAST}"
    lab.guest(name, f"! getent hosts {mark}")
    text = eventually(lambda: mark in (text := lab.host(f"airlock logs --json {name}").stdout) and text)
    refused = [record for record in map(json.loads, text.splitlines()) if record.get("verdict") == "deny"]
    return {record["reason"] for record in refused if not record.get("host", "").endswith(LAST)}


def spent(lab, name):
    return does(lab, f"airlock usage {name} --json").json()


def own_call(kind, credential, **fields):
    """A call by curl, as one that is written in the guest would be made."""
    if kind == "vertex":
        models = "https://aiplatform.googleapis.com/v1/projects/my-project/locations/global/publishers/anthropic/models"
        url, version = f"{models}/claude-sonnet-4-5:rawPredict", "vertex-2023-10-16"
    else:
        models = "https://bedrock-runtime.eu-central-1.amazonaws.com/model"
        url, version = f"{models}/eu.anthropic.claude-sonnet-4-5/invoke", "bedrock-2023-05-31"
    body = {"anthropic_version": version, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]} | fields
    return f"curl -sS --http1.1 {credential} --json {shlex.quote(json.dumps(body))} {url}"


OWN = {
    "signed": '--aws-sigv4 aws:amz:eu-central-1:bedrock --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"',
    "bearer": '--oauth2-bearer "$AWS_BEARER_TOKEN_BEDROCK"',
    "vertex": '--oauth2-bearer "$ANTHROPIC_AUTH_TOKEN"',
}


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_turn_is_verified_counted_and_limited_and_the_guest_holds_no_key(lab, kind):
    name = f"{kind}-{secrets.token_hex(3)}"
    search = Search(lab, name, *AWS_KEYS.values(), BEARER, PASSWORD)

    def play(**guard):
        return lab.play({"sandbox_instances": [declared(kind, name, **guard)]}, "-vvvv", "--diff").output

    try:
        with lab.log("clouds") as everything, search.watching_processes():
            search.text("Ansible's output", play(models=["*claude-*"]))
            with received(lab) as calls:
                answer = inside(lab, name, f"{TURN} 'RUN[expr 6000 + 42]'").stdout
                echo = inside(lab, name, f"{TURN} ECHO_KEY").stdout
        assert "6042" in answer.partition("The tool said:")[2]
        assert "Your key is airlock-placeholder-" in echo
        assert all(call["accepted"] and "stream" in call["path"] for call in calls)
        assert denials(lab, name) == set()
        usage = eventually(lambda: (found := spent(lab, name))["total"]["total"] >= 42 * len(calls) and found)
        tokens = {"input": 30, "cached": 0, "output": 12, "unreported": 0, "total": 42}
        assert usage["total"] == {part: count * len(calls) for part, count in tokens.items()}
        assert all("claude-" in day["model"] for day in usage["days"])

        search.add(*(line["issued"] for line in map(json.loads, everything) if "issued" in line))
        search.text("responses", answer + echo)
        search.at_rest()
        assert search.found == set()

        refusals_reach_the_user_and_not_the_cloud(lab, kind, name, play)
    finally:
        lab.host(f"airlock rm {name}", check=False)


def refusals_reach_the_user_and_not_the_cloud(lab, kind, name, play):
    searching = own_call(kind, OWN[kind], tools=[{"type": "web_search_20250305", "name": "web_search"}])
    strangers = [
        f"--oauth2-bearer {STRANGERS}",
        "--aws-sigv4 aws:amz:eu-central-1:bedrock --user AKIATHEIRS0123456789:s",
    ]
    play(models=["*claude-sonnet-*"], budget={"tokens": 20_000})
    with received(lab) as calls:
        assert "guard.models is *claude-sonnet-*" in inside(lab, name, f"{TURN} --model opus Hi", False).output
        assert "budget: 20000 tokens a day" in inside(lab, name, f"{TURN} --model sonnet Hi", False).output
        assert "add web_search to guard.model_tools" in inside(lab, name, searching).stdout
        for theirs in strangers:
            assert "(foreign_key)" in inside(lab, name, own_call(kind, theirs)).stdout
    assert calls == []
    assert denials(lab, name) == {"model_not_allowed", "token_budget", "model_tool", "foreign_key"}

    play(models=["*claude-sonnet-*"], budget={"tokens": 2_000_000}, model_tools=["web_search"])
    with received(lab) as calls:
        assert "Hello from" in inside(lab, name, f"{TURN} --model sonnet Hi").stdout
        assert "Hello from" in inside(lab, name, searching).stdout
    assert all(call["accepted"] for call in calls) and "web_search" in calls[-1]["tools"]


def test_vertex_searches_only_if_it_may_and_goes_on_after_its_first_token_has_expired(lab):
    name = f"renewed-{secrets.token_hex(3)}"
    sandbox = declared("vertex", name)
    with lab.sandboxes(sandbox):
        with received(lab) as before:
            inside(lab, name, f"{TURN} {SEARCH}")
        expired = time.monotonic() + LIFETIME
        assert denials(lab, name) == set()
        lab.play({"sandbox_instances": [declared("vertex", name, model_tools=["web_search"])]})
        time.sleep(max(expired - time.monotonic(), 0))
        with received(lab) as after:
            inside(lab, name, f"{TURN} {SEARCH}")
    assert all(call["accepted"] for call in before + after)
    assert not {call["key"] for call in before} & {call["key"] for call in after}
    assert [any("web_search" in call["tools"] for call in calls) for calls in (before, after)] == [False, True]


# It counts tokens at Bedrock only for a model that is not behind an inference profile.
PINNED = BEDROCK | {"env": BEDROCK["env"] | {"ANTHROPIC_MODEL": "anthropic.claude-opus-5-5"}}


@pytest.mark.parametrize(("template", "exported"), [(PINNED, AWS_KEYS), (VERTEX, {})], ids=["bedrock", "vertex"])
def test_airlock_run_starts_quietly_with_the_users_own_account(lab, template, exported):
    name = f"run-{secrets.token_hex(3)}"
    lab.play({"sandbox_instances": [], "sandbox_templates": [template | {"name": "cloud", "users": [USER]}]})
    try:
        if exported:
            refused = does(lab, "cd project && airlock run cloud -- true", check=False)
            assert "export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" in refused.stderr
        with received(lab) as calls, Terminal(lab, USER, **exported) as terminal:
            terminal.resize(50, 200)
            terminal.enter(f"cd project && airlock run cloud --name {name}")
            terminal.expect("shift+tab", SLOW)
            say(terminal, "RUN[expr 60000 + 42]")
            terminal.expect("60042", SLOW)
            assert not COMPLAINT.search(terminal.text), terminal.text
            terminal.enter("/context")
            terminal.expect("Free space", SLOW)
        assert all(call["accepted"] for call in calls) and any("count-tokens" in call["path"] for call in calls)
        assert denials(lab, name) == set()
    finally:
        lab.host(f"incus --project airlock delete --force {name}; airlock rm {name}", check=False)
