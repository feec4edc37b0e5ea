"""Each of the other agents that npm offers, one after another in one sandbox. `make test-agents` runs these."""

import json

import pytest

from tests.lab.driver import Lab
from tests.lab.labctl.layout import LAB

NAME = "agents"
KEY = "lab-model-key"
TASK = "'RUN[expr 6000 + 42]'"
AGENTS = {
    "codex": ("CODEX_API_KEY", f"codex exec --skip-git-repo-check --model lab-model {TASK}"),
    "gemini": ("GEMINI_API_KEY", f"gemini --yolo --model gemini-2.5-flash --prompt {TASK}"),
    "opencode": ("ANTHROPIC_API_KEY", f"opencode run {TASK}"),
    "pi": ("ANTHROPIC_API_KEY", f"pi --print {TASK}"),
}


@pytest.fixture(scope="module")
def lab():
    lab = Lab()
    lab.command("up", "--all", timeout=1800)
    lab.command("fill", "npm", LAB / "packages/npm-agents.list", timeout=1800)
    lab.play({"sandbox_instances": []}, install=True)
    yield lab
    lab.play({"sandbox_instances": [{"name": NAME, "state": "absent"}]})


@pytest.mark.parametrize("agent", AGENTS)
def test_the_agent_finishes_a_turn_with_a_tool_call(lab, agent):
    variable, command = AGENTS[agent]
    for presets in (["apt", "npm"], []):  # Once it is installed, it has nothing but its model.
        overrides = {"network": {"allowPresets": presets}}
        sandbox = {"name": NAME, "image": "lab/debian", "agent": agent, "overrides": overrides}
        lab.play({"sandbox_instances": [sandbox], "guard_secrets": {variable: KEY}})
    with lab.log("model") as received:
        answer = lab.guest(NAME, f"timeout 500 {command}").stdout
    assert "6042" in answer.partition("The tool said:")[2]
    assert KEY in {json.loads(line)["key"] for line in received}
    assert KEY not in lab.guest(NAME, "env").stdout
