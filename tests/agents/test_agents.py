"""The agents with no terminal, one after another in one sandbox. `make test` does the same for Claude Code."""

import json

import pytest

from tests.lab.driver import eventually

NAME = "agents"
KEY = "lab-model-key"
TASK = "'RUN[expr 6000 + 42] LINGER'"
CODEX = "codex exec --skip-git-repo-check"
# The variable of its key, its commands, and what each calls the provider's search. Codex has two ways to offer tools.
AGENTS = {
    "codex": ("CODEX_API_KEY", {f"{CODEX} {TASK}": "web__run", f"{CODEX} --model lab-model {TASK}": "web_search"}),
    "gemini": ("GEMINI_API_KEY", {f"gemini --yolo --model gemini-2.5-flash --prompt {TASK}": "google_web_search"}),
    "opencode": ("ANTHROPIC_API_KEY", {f"opencode run {TASK}": ""}),
    "pi": ("ANTHROPIC_API_KEY", {f"pi --print {TASK}": ""}),
}


@pytest.fixture(scope="module", autouse=True)
def removal(lab):
    yield
    lab.play({"sandbox_instances": [{"name": NAME, "state": "absent"}]})


def play(lab, agent, presets=(), **guard):
    overrides = {"network": {"allowPresets": list(presets)}}
    sandbox = {"name": NAME, "image": "lab/debian", "agent": agent, "overrides": overrides, "guard": guard}
    lab.play({"sandbox_instances": [sandbox], "guard_secrets": {AGENTS[agent][0]: KEY}})


def turn(lab, command):
    """The tools that the model was offered."""
    with lab.log("model") as received:
        answer = lab.guest(NAME, f"timeout 500 {command}").stdout
    assert "6042" in answer.partition("The tool said:")[2]
    requests = [json.loads(line) for line in received]
    assert KEY in {request["key"] for request in requests}
    return {tool for request in requests for tool in request["tools"]}


def records(lab, query):
    return [json.loads(line) for line in lab.host(f"airlock logs {NAME} --json --query '{query}'").stdout.splitlines()]


@pytest.mark.parametrize("agent", AGENTS)
def test_the_agent_finishes_a_turn_with_a_tool_call_and_is_offered_only_what_it_may_use(lab, agent):
    searches = AGENTS[agent][1]
    play(lab, agent, ["apt", "npm"])
    play(lab, agent)  # Once it is installed, it has nothing but its model.
    start = records(lab, "seq > `0`")[-1]["seq"]
    for command, search in searches.items():
        assert search not in turn(lab, command)
    assert KEY not in lab.guest(NAME, "env").stdout
    if any(searches.values()):
        play(lab, agent, model_tools=["web_search"])
        for command, search in searches.items():
            assert search in turn(lab, command)
    since = eventually(
        lambda: (found := records(lab, f"seq > `{start}`")) and any("tokens" in each for each in found) and found
    )
    assert not {"model_tool", "uninspectable"} & {record["reason"] for record in since}
    if agent == "codex":  # It hangs up at the last event, while the model lingers.
        assert {record["tokens"] / record.get("count", 1) for record in since if "tokens" in record} == {42}
