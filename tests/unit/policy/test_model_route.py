"""guard.model_tools and guard.models: reading them, their place in the revision, and what the plan says."""

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import read_guard
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.contradictions import Contradictory
from tests.unit.policy.helpers import INTERCEPT, decider, problems, revision
from tests.unit.policy.test_plan import between, change, state

OPENAI = "api.openai.com"


def claude(**guard):
    return state(guard, agent="claude")


@pytest.mark.parametrize("setting", [{"model_tools": ["web_search"]}, {"models": ["claude-*"]}])
def test_each_is_in_the_revision_and_not_in_the_policys_hash(setting):
    plain, changed = claude()[1], claude(**setting)[1]
    assert plain.hash == changed.hash and plain.digest != changed.digest
    assert claude(model_tools=[])[1].digest == plain.digest


def test_a_mistake_is_named_with_its_cure():
    found = problems(read_guard, {"model_tools": ["websearch"], "models": ["claude sonnet"]})
    assert "web_search" in found["model_tools[0]"] and "model's name" in found["models[0]"]
    assert "remove it to allow any" in problems(read_guard, {"models": []})["models"]
    with pytest.raises(Contradictory, match="models limits what the broker carries"):
        revision({"models": ["a"]}, ["a.example"])


def test_the_plan_shows_each_tool_and_model_that_is_gained_or_lost():
    search = "model: the provider may be asked for web_search, which can carry data to other hosts"
    assert change(claude(), claude(model_tools=["web_search"])) == [[search], []]
    assert change(claude(), claude(models=["claude-*"])) == [[], ["model: any model"]]
    assert change(claude(models=["claude-*"]), claude(models=["claude-sonnet-*", "gpt-5"])) == [
        ["model: the models named gpt-5"],
        ["model: the models named claude-*"],
    ]
    assert "+ gains model: the models named a-*" in between(None, claude(models=["a-*"])).lines()


@pytest.mark.parametrize(
    ("guard", "allow", "named"),
    [
        ({"model_endpoint": {"host": "llm.example", "paths": ["/api/generate", "/v1/responses"]}}, [], "/api/generate"),
        ({"model_endpoint": {"host": "llm.example"}}, [], "llm.example/: but for"),
        ({"model_endpoint": {"host": OPENAI, "paths": ["/v1", "/v1/files"]}}, [], f"{OPENAI}/v1/files"),
        ({"model_endpoint": {"host": OPENAI}, "model_tools": ["other"]}, [], f"{OPENAI}/: but for"),
        ({}, ["*.openai.com"], f"{OPENAI} is tunnelled"),
        ({"model_endpoint": {"host": "llm.example", "paths": ["/openai/v1/chat/completions"]}}, [], None),
        ({"model_endpoint": {"host": "llm.example", "methods": ["GET"]}}, [], None),
        ({"model_endpoint": {"host": OPENAI}}, [], None),
        ({"l7": INTERCEPT, "credentials": [{"name": "a", "from_env": "A", "hosts": [OPENAI]}]}, [OPENAI], None),
    ],
)
def test_the_plan_says_where_a_model_api_is_not_inspected(guard, allow, named):
    notes = [note for note in between(None, state(guard, allow)).notes if "not inspected" in note]
    assert [named in note for note in notes] == [True] * bool(named)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "pi"])
def test_every_brokered_agents_api_is_known(agent):
    assert between(None, state(agent=agent)).notes == ()


def test_web_search_opens_the_call_that_codex_searches_with():
    def passes(agent, host, **guard):
        return decider(guard, agent=agent).request(host, 443, "https", "POST", "/v1/alpha/search").allowed

    assert passes("codex", OPENAI, model_tools=["web_search"])
    assert not passes("codex", OPENAI, model_tools=["web_fetch"])
    assert not passes("claude", "api.anthropic.com", model_tools=["web_search"])
