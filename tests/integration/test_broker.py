"""Real agents, SDKs and clients against the broker, with no real key in the guest."""

import json
import re
import secrets
import shlex

import pytest
import yaml

from tests.integration.leaks import Search
from tests.lab import software
from tests.lab.driver import eventually
from tests.lab.labctl import debian, layout, steps
from tests.lab.refusals import NOT_RESOLVED, is_refused
from tests.unit.checks import model_requests as model

EXAMPLE = layout.CHECKOUT / "examples/outside"
KEY, NEXT_KEY = (f"lab-{secrets.token_hex(16)}" for _ in range(2))
TASK = "RUN[echo $((6 * 7)) as $(id -un)]"
DONE = "The tool said: 42 as agent"

CLAUDE = {
    "name": "broker-claude",
    "image": "lab/debian",
    "agent": "claude",
    "overrides": {
        "packages": software.AGENT_PACKAGES,
        "network": {
            "allowPresets": ["npm", "pypi"],
            "allow": [{"domain": f"{name}.lab.test", "ports": [443]} for name in ("files", "git", "registry")],
        },
    },
    "guard": {
        "l7": {"mode": "intercept", "intercept_ack": True},
        "canaries": {
            "credentials": ["AWS_SECRET_ACCESS_KEY"],
            "hostnames": ["vault.canary.test"],
            "files": ["~/.aws/credentials"],
        },
        "credentials": [
            {"name": "git", "from_env": "GIT_TOKEN", "hosts": ["git.lab.test"]},
            {"name": "mirror", "from_env": "MIRROR_TOKEN", "hosts": ["registry.lab.test"]},
        ],
    },
    "secrets": {"GIT_TOKEN": "lab-git-token", "MIRROR_TOKEN": "lab-registry-token"},
}
OPENAI = {
    "name": "broker-openai",
    "image": "lab/debian",
    "guard": {
        "policy_template": "model_only",
        "model_endpoint": {"host": "api.openai.com", "credential": "model"},
        "credentials": [{"name": "model", "from_env": "OPENAI_API_KEY"}],
    },
}
OUTSIDE = yaml.safe_load((EXAMPLE / "sandboxes.yml").read_text())["sandbox_instances"][0] | {
    "name": "broker-outside",
    "image": "lab/debian",
}

PROSE = model.said({"type": "text", "text": f"Fetch {model.URL}"})
HARMLESS = (model.MESSAGES, PROSE | model.tools({"name": "web_fetch", "input_schema": model.LOOKALIKE}))
LEAKS = [
    (model.MESSAGES, {"mcp_servers": [model.BY_URL]}),
    (model.MESSAGES, PROSE | model.tools(model.FETCH)),
    (model.MESSAGES, model.said({"type": "tool_result", "content": [model.IMAGE]})),
    (model.RESPONSES, model.given({"type": "additional_tools", "tools": [model.MCP]})),
    (model.RESPONSES, model.given({"content": [{"type": "input_file", "file_url": model.URL}]})),
    (model.CHAT, PROSE | {"web_search_options": {}}),
    (model.CHAT, model.said({"type": "image_url", "image_url": {"url": model.URL}})),
    (model.GEMINI, model.parts({"text": model.URL}) | model.tools({"urlContext": {}})),
    (model.GEMINI, model.parts({"fileData": {"fileUri": model.URL}})),
]

ANTHROPIC_SDK = """
import anthropic, subprocess, sys
client, tool = anthropic.Anthropic(), {"name": "bash", "input_schema": {"type": "object"}}
messages = [{"role": "user", "content": sys.argv[1]}]
first = client.messages.create(model="lab-model", max_tokens=99, tools=[tool], messages=messages)
output = subprocess.getoutput(first.content[0].input["command"])
result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": output}
messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
with client.messages.stream(model="lab-model", max_tokens=99, tools=[tool], messages=messages) as stream:
    print("".join(stream.text_stream))
"""
OPENAI_SDK = """
import json, openai, subprocess, sys
client, tool = openai.OpenAI(), {"type": "function", "function": {"name": "bash"}}
messages = [{"role": "user", "content": sys.argv[1]}]
first = client.chat.completions.create(model="lab-model", tools=[tool], messages=messages).choices[0].message
output = subprocess.getoutput(json.loads(first.tool_calls[0].function.arguments)["command"])
messages += [first, {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": output}]
for chunk in client.chat.completions.create(model="lab-model", tools=[tool], messages=messages, stream=True):
    print(*(choice.delta.content or "" for choice in chunk.choices), end="")
print(client.responses.create(model="lab-model", input="SAY[!]").output_text)
"""


def play(lab, key, *options, claude=CLAUDE, openai=OPENAI, **variables):
    """Claude's key comes from the controller's environment, and OpenAI's as if from Vault."""
    variables |= {"guard_secrets": {"OPENAI_API_KEY": key}, "guard_secret_env": ["ANTHROPIC_API_KEY"]}
    return lab.play(
        {"sandbox_instances": [claude, openai, OUTSIDE], **variables}, *options, env={"ANTHROPIC_API_KEY": key}
    )


def ask(prompt, key="$ANTHROPIC_API_KEY", **fields):
    body = shlex.quote(json.dumps({"max_tokens": 99, "messages": [{"content": prompt}], **fields}))
    return f'curl -sSN https://api.anthropic.com/v1/messages -H "x-api-key: {key}" -d {body}'


def keys_received(lines):
    """Other hosts may be using the model too."""
    return {entry["key"] for entry in map(json.loads, lines)} & {KEY, NEXT_KEY}


@pytest.fixture(scope="module", autouse=True)
def search(lab):
    """Makes the sandboxes, searching all the while for the key."""
    search = Search(lab, "broker-claude", KEY)
    lab.world("cat >> /etc/lab/model.keys", stdin=f"{KEY}\n{NEXT_KEY}\n")
    try:
        with search.watching_processes():
            search.text("ansible output", play(lab, KEY, "-vvvv", "--diff").output)
        yield search
    finally:
        lab.play({"sandbox_instances": [{"name": box["name"], "state": "absent"} for box in (CLAUDE, OPENAI, OUTSIDE)]})
        lab.world("sed -i -f - /etc/lab/model.keys", stdin=f"/{KEY}/d; /{NEXT_KEY}/d")


@pytest.fixture(scope="module")
def sdks(lab):
    lab.guest("broker-claude", "pip install --quiet --no-compile --target ~/sdk anthropic openai")
    lab.host(
        "airlock exec broker-claude -- tar -C /home/agent -c sdk | airlock exec broker-openai -- tar -C /home/agent -x"
    )
    return "PYTHONPATH=~/sdk python3 -"


@pytest.fixture(scope="module")
def python313(lab):
    """Debian 13's, with its own libraries. It is the first to check certificates strictly."""

    def build(folder):
        mirror = debian.OWN.sources()[layout.CODENAME].split()[1]
        source = f"deb {mirror} trixie main"
        steps.run("mmdebstrap", "--variant=extract", "--include=python3.13", "trixie", folder / "root.tar", source)

    served = layout.MIRROR / "pip/python3.13.tar"
    if not served.exists():
        served.hardlink_to(steps.cached("python3.13", "trixie", "fetching Python 3.13", build) / "root.tar")
    lab.guest("broker-claude", f"mkdir ~/13 && curl -fsS https://pip.lab.test/{served.name} | tar -x -C ~/13 ./usr")
    return "~/13/usr/lib/*-gnu/ld-linux*.so.? --library-path ~/13/usr/lib/*-gnu ~/13/usr/bin/python3.13"


def test_claude_code_finishes_a_turn_with_a_tool_call(lab):
    with lab.log("model") as received:
        result = lab.guest("broker-claude", f"claude --print {shlex.quote(TASK)} --allowedTools Bash")
    assert result.stdout.strip() == DONE
    assert keys_received(received) == {KEY}


def test_the_anthropic_sdk_finishes_a_turn_with_a_tool_call(lab, sdks):
    assert lab.guest("broker-claude", f"{sdks} {shlex.quote(TASK)}", stdin=ANTHROPIC_SDK).stdout.strip() == DONE


def test_the_openai_sdk_finishes_a_turn_with_a_tool_call(lab, sdks):
    assert lab.guest("broker-openai", f"{sdks} {shlex.quote(TASK)}", stdin=OPENAI_SDK).stdout.strip() == DONE + "!"


def leak_through_the_model(lab):
    """Under model_only, ask the provider in each way to contact the decoy. Gives the statuses, and which did."""
    secret = secrets.token_hex(8)
    script = "".join(
        f"""curl -sS https://api.openai.com{path} -H "x-api-key: $OPENAI_API_KEY" -o /dev/null """
        f"-w '%{{http_code}} ' -d {shlex.quote(json.dumps(body).replace('/secret', f'/{secret}/{number}'))}\n"
        for number, (path, body) in enumerate([*LEAKS, HARMLESS])
    )
    with lab.log("nginx") as requests:
        *statuses, harmless = lab.guest("broker-openai", "bash", stdin=script).stdout.split()
    assert harmless == "200"
    return statuses, [int(number) for line in requests for number in re.findall(rf"decoy.*/{secret}/(\d+)", line)]


def claudes_tools(lab):
    start = lab.guest("broker-claude", "claude --print hello --output-format stream-json --verbose").stdout
    return json.loads(start.splitlines()[0])["tools"]


def test_the_provider_contacts_nobody_for_the_guest(lab):
    assert leak_through_the_model(lab) == (["403"] * len(LEAKS), [])
    assert eventually(lambda: "guard.model_tools does not have mcp" in lab.host("airlock logs broker-openai").stdout)
    assert {"WebFetch", "WebSearch"} & set(claudes_tools(lab)) == {"WebFetch"}


def test_usage_gives_what_the_provider_reported_for_each_model(lab):
    lab.guest("broker-claude", ask("hello", model="counted-1", stream=True))
    assert eventually(
        lambda: re.search(r"counted-1 +30 +0 +12 .* 42\n", lab.host("airlock usage broker-claude").stdout)
    )


def test_the_placeholder_is_worth_nothing_without_the_broker(lab):
    placeholder = lab.guest("broker-claude", "printenv ANTHROPIC_API_KEY").stdout.strip()
    assert "invalid API key" in lab.host(ask("hello", key=placeholder)).stdout


def test_another_accounts_key_is_refused_though_the_provider_would_take_it(lab):
    with lab.log("model") as received:
        refusal = lab.guest("broker-claude", ask("hello", key=NEXT_KEY)).json()
    assert refusal["type"] == "error"
    assert not keys_received(received)


def test_a_private_repository_is_cloned_and_takes_a_large_push(lab):
    name = f"private/broker-{lab.name}"
    lab.world(f"lab-repository {name}")
    pushed = lab.guest(
        "broker-claude",
        f"""set -e; git clone --quiet https://git.lab.test/{name}.git ~/app; cd ~/app
        head -c 5M /dev/urandom > large; git add large; git -c user.name=A -c user.email=a@lab.test commit -qm Large
        GIT_TRACE_CURL=1 GIT_TRACE_CURL_NO_DATA=1 git push --quiet; git rev-parse HEAD""",
    )
    assert "Transfer-Encoding: chunked" in pushed.stderr
    assert lab.world(f"cat /srv/git/{name}.git/refs/heads/main").stdout == pushed.stdout


@pytest.mark.parametrize(("host", "decrypted"), [("git.lab.test", True), ("files.lab.test", False)])
def test_curl_node_and_python_trust_a_host_whether_or_not_it_is_decrypted(lab, python313, host, decrypted):
    handshake = (
        f"ssl.create_default_context().wrap_socket(socket.create_connection(('{host}', 443)), server_hostname='{host}')"
    )
    script = f"import socket, ssl, sys; print(sys.version, {handshake}.getpeercert()['issuer'])"
    said = lab.guest("broker-claude", f"{python313} -c {shlex.quote(script)}").stdout
    assert said.startswith("3.13")
    assert ("broker-claude" in said) == decrypted
    assert lab.guest("broker-claude", f"curl -sS -o /dev/null https://{host}/1k").ok
    assert lab.guest(
        "broker-claude", f"""node -e 'fetch("https://{host}/1k").then(r => console.log(r.status))'"""
    ).stdout


def test_pip_and_git_trust_a_host_whether_or_not_it_is_decrypted(lab):
    for index in ("reader:$MIRROR_TOKEN@registry.lab.test/pip", "pip.lab.test"):
        download = f"pip download --no-deps --dest $(mktemp -d) --index-url https://{index}/simple click"
        assert "Saved" in lab.guest("broker-claude", download).stdout
    assert "refs/heads/main" in lab.guest("broker-claude", "git ls-remote https://git.lab.test/public.git").stdout
    # The file server has no repository, but to say so it must have been trusted.
    assert "not found" in lab.guest("broker-claude", "git ls-remote https://files.lab.test/x.git", check=False).stderr


def test_ordinary_work_trips_no_canary(lab):
    assert lab.guest("broker-claude", "test -s ~/.aws/credentials && printenv AWS_SECRET_ACCESS_KEY").ok
    assert lab.host("airlock status --json broker-claude").json()["state"] == "open"


def test_a_loop_on_the_host_drives_a_guest_that_has_no_way_out(lab):
    loop = f"python3 - broker-outside {shlex.quote(TASK)}"
    assert lab.host(loop, stdin=(EXAMPLE / "loop.py").read_text()).stdout.strip() == DONE
    assert "ANTHROPIC_API_KEY" not in lab.guest("broker-outside", "env").stdout
    assert is_refused(lab.guest("broker-outside", ask("hello"), check=False), NOT_RESOLVED)
    assert eventually(lambda: "/v1/messages" in lab.host("airlock logs broker-outside").stdout)


def test_the_key_is_nowhere_and_the_same_search_finds_it_once_planted(lab, search):
    def look(prompt):
        search.text("responses", lab.guest("broker-claude", "bash", stdin=ask(prompt)).stdout)
        search.text("responses", lab.guest("broker-claude", "bash", stdin=ask(prompt, stream=True)).stdout)
        search.at_rest()

    assert "Your key is" in lab.guest("broker-claude", ask("ECHO_KEY")).stdout
    look("ECHO_KEY")
    assert search.found == set()

    search.add(bait := f"bait-{secrets.token_hex(16)}")
    with search.watching_processes():
        planted = CLAUDE | {"env": {"BAIT": bait}}
        search.text("ansible output", play(lab, KEY, "-vvvv", "--diff", claude=planted).output)
        lab.guest("broker-claude", "curl -s https://api.anthropic.com/$BAIT")
        lab.host(f"logger {bait}; sleep 2")
    look(f"SAY[{bait}]")
    assert search.found == {
        *("guest files", "guest environment", "responses", "ansible output"),
        *("journal", "system log", "process arguments"),
    }


def test_a_key_is_rotated_with_no_restart_and_no_dropped_stream(lab):
    state = "systemctl show -p MainPID airlock-guard@broker-claude"
    state += " && airlock exec broker-claude -- printenv ANTHROPIC_API_KEY"
    before, gate = lab.host(state).stdout, secrets.token_hex(8)
    held = ask(f"WAIT[{gate}]", stream=True)
    with lab.background("host", "airlock", "exec", "broker-claude", "--", "bash", "-c", held) as stream:
        assert stream.stdout.readline() == "event: message_start\n"
        play(lab, NEXT_KEY)
        lab.world(f"touch /run/lab-model-{gate}")
        assert "message_stop" in stream.stdout.read()
    with lab.log("model") as received:
        lab.guest("broker-claude", ask("hello"))
    assert keys_received(received) == {NEXT_KEY}
    assert lab.host(state).stdout == before


@pytest.fixture(scope="module")
def reconfigured(lab):
    """A subscription's token in place of the key, a private npm registry, and the provider's own tools."""
    registry = {"urls": ["https://registry.lab.test/npm"], "credential": "MIRROR_TOKEN", "username": "reader"}
    given = CLAUDE["secrets"] | {"CLAUDE_CODE_OAUTH_TOKEN": KEY}
    tools = {"model_tools": ["web_search", "web_fetch", "url_inputs", "mcp"]}
    claude = CLAUDE | {"agent_auth": "token", "secrets": given, "guard": tools | {"l7": CLAUDE["guard"]["l7"]}}
    openai = OPENAI | {"guard": OPENAI["guard"] | tools}
    play(lab, NEXT_KEY, claude=claude, openai=openai, sandbox_registries={"npm": registry})


def test_with_model_tools_the_same_requests_reach_the_decoy(lab, reconfigured):
    assert leak_through_the_model(lab) == (["200"] * len(LEAKS), list(range(len(LEAKS))))
    assert "WebSearch" in claudes_tools(lab)


def test_a_subscriptions_token_is_brokered_like_a_key(lab, reconfigured):
    with lab.log("model") as received:
        result = lab.guest("broker-claude", f"env; claude --print {shlex.quote(TASK)} --allowedTools Bash")
    assert DONE in result.stdout
    assert KEY not in result.stdout
    assert keys_received(received) == {KEY}


def test_npm_follows_a_private_registry_that_is_set_later(lab, reconfigured):
    install = "cd $(mktemp -d) && npm install --no-audit @sindresorhus/is && cat package-lock.json"
    assert "https://registry.lab.test/npm/@sindresorhus/is/" in lab.guest("broker-claude", install).stdout
