"""The reads of its account's settings that an agent makes at its model's host."""

import pytest

from tests.unit.policy.helpers import INTERCEPT, decider, policy

HOST, SETTINGS = "api.anthropic.com", "/api/claude_code/settings"


def ask(method, target, host=HOST, guard=None, agent="claude"):
    return decider(guard, agent=agent).request(host, 443, "https", method, target)


@pytest.mark.parametrize("path", [SETTINGS, "/api/claude_code/policy_limits"])
def test_they_carry_the_key_and_do_not_count_as_calls_of_the_model(path):
    read, call = ask("GET", path), ask("POST", "/v1/messages")
    assert (read.allowed, read.model, call.allowed, call.model) == (True, False, True, True)
    assert read.credentials == call.credentials != ()


@pytest.mark.parametrize(
    ("method", "target"),
    [
        *((method, SETTINGS) for method in ("POST", "PUT", "DELETE")),
        *(("GET", SETTINGS + more) for more in ("/more", "?note=1", "2", "/../../web/domain_info")),
        ("GET", "/api/web/domain_info?domain=a.example"),
        ("GET", "/v1/messages"),
    ],
)
def test_nothing_beside_them_is_opened(method, target):
    assert not ask(method, target).allowed


def test_they_are_only_for_that_agent_at_its_own_provider():
    assert not ask("GET", SETTINGS, agent="pi").allowed
    gateway = {"model_endpoint": {"host": "llm.example", "methods": ["POST"]}}
    assert ask("POST", "/v1/messages", "llm.example", gateway).allowed
    assert not ask("GET", SETTINGS, "llm.example", gateway).allowed


def test_a_whole_policy_gains_nothing():
    model = {"host": HOST, "allowed_methods": ["POST"], "credential": "model"}
    whole = policy({"host": HOST}, model=model, credentials=[{"name": "model", "from_env": "ANTHROPIC_API_KEY"}])
    assert ask("POST", "/v1/messages", guard=whole).allowed
    assert not ask("GET", SETTINGS, guard=whole).allowed


def test_a_rule_for_the_hosts_requests_still_holds():
    guard = {"l7": INTERCEPT | {"http": [{"host": HOST, "methods": ["POST"]}]}}
    assert ask("POST", "/v1/messages", guard=guard).allowed
    assert not ask("GET", SETTINGS, guard=guard).allowed


def of_chatgpt(method, target, **guard):
    return decider(guard, agent="codex", agent_auth="login").request("chatgpt.com", 443, "https", method, target)


def test_a_version_alone_may_follow_a_final_equals_sign():
    models = "/backend-api/codex/models?client_version="
    assert of_chatgpt("GET", models + "0.177.4").allowed
    for more in ("note", "1&note=1", "1=1", "1\n", "1" * 17):
        assert not of_chatgpt("GET", models + more).allowed
    assert not of_chatgpt("GET", "/backend-api/wham/usage?client_version=1").allowed


def test_of_chatgpt_only_the_model_is_open_and_its_search_if_asked_for():
    assert of_chatgpt("POST", "/backend-api/codex/responses").model
    for path in ("/backend-api/conversation", "/backend-api/ps/mcp", "/backend-api/wham/tasks"):
        assert not of_chatgpt("POST", path, model_tools=["web_search"]).allowed
        assert not of_chatgpt("GET", path).allowed
    search = "/backend-api/codex/alpha/search"
    assert of_chatgpt("POST", search, model_tools=["web_search"]).allowed
    assert not of_chatgpt("POST", search).allowed
    assert not of_chatgpt("POST", "/backend-api/alpha/search", model_tools=["web_search"]).allowed
