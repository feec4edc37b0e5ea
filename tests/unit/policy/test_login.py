"""The policy of an agent whose login stays on the host."""

from dataclasses import replace

import pytest

from airlock.library.agents import AGENTS
from airlock.library.compiler import Contradictory, Site, attempts, narrowed, plan
from airlock.library.policy import LOGIN, AllowRule, Decider, Grant, Reason
from airlock.library.profile import ProfileSpec, Sandbox
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, inputs, policy, revision

COVERED = [name for name, agent in AGENTS.items() if agent.login]
OWN_TOKEN = "through a tunnel, so the guest will hold its own token"


def state(agent, guard=None, allow=(), auth="login"):
    settings, network, *_ = inputs(guard, allow)
    sandbox = Sandbox("box", profile=ProfileSpec(network), guard=settings, agent=agent, agent_auth=auth)
    return sandbox, revision(guard, allow, registries={"npm": "https://npm.example"}, agent=agent, agent_auth=auth)


def planned(*arguments):
    return "\n".join(plan(None, state(*arguments), NO_HOST, {}).lines())


@pytest.mark.parametrize("agent", COVERED)
def test_the_model_is_brokered_as_with_a_key_and_nothing_is_tunnelled(agent):
    login, built = AGENTS[agent].login, state(agent, {"budget": {"tokens": 9, "per": "day"}, "models": ["m*"]})[1]
    guard = Decider(built, NO_HOST)
    call = guard.request(login.api.host, 443, "https", "POST", login.api.calls[0])
    read = guard.request(login.api.host, 443, "https", "GET", login.api.settings[-1])
    grant = guard.request(login.token_host, 443, "https", "POST", login.token_paths[0])
    assert [(each.allowed, each.model) for each in (call, read, grant)] == [(True, True), (True, False), (True, False)]
    assert all(each.decrypt and [item.type for item in each.credentials] == [LOGIN] for each in (call, read, grant))
    assert built.listed == {login.api.host, login.token_host}
    assert (built.secret_names, built.guest_credentials) == ((), ())


@pytest.mark.parametrize("agent", COVERED)
@pytest.mark.parametrize("guard", [None, {"l7": INTERCEPT}])
@pytest.mark.parametrize("way", ["preset", "any port", "wildcard", "grant", "open"])
def test_no_wider_rule_opens_a_way_round(agent, guard, way):
    login = AGENTS[agent].login
    ends = {login.api.host: login.api.calls[0], login.token_host: login.token_paths[0]}
    network = {
        "preset": {"allowPresets": [agent]},
        "any port": {"allow": list(ends)},
        "wildcard": {"allow": ["*." + ".".join(host.split(".")[-2:]) for host in ends]},
    }
    built = revision(guard, network=network.get(way), agent=agent, agent_auth="login")
    grants = (Grant("1", tuple(map(AllowRule, ends)), "ann"),) * (way == "grant")
    decider = Decider(replace(built, grants=grants, opened=1.0 if way == "open" else None), NO_HOST)
    for host, path in ends.items():
        allowed = decider.request(host, 443, "https", "POST", path)
        assert allowed.allowed and allowed.decrypt and allowed.credentials
        assert decider.request(host, 443, "https", "POST", "/other").reason is Reason.PATH_NOT_ALLOWED
        assert decider.request(host, 443, "https", "PUT", path).reason is Reason.METHOD_NOT_ALLOWED
        assert not decider.request(host, 443, "http", "POST", path).allowed
        assert [decider.connect(host, port).reason for port in (80, 8443)] == [Reason.PORT_NOT_ALLOWED] * 2


@pytest.mark.parametrize("agent", AGENTS)
def test_the_plan_says_who_holds_the_token(agent):
    said = planned(agent)
    assert ("stays on the host" in said, OWN_TOKEN in said) == (agent in COVERED, agent not in COVERED)
    assert ("gets the agent's login (model)" in said) == (agent in COVERED)


@pytest.mark.parametrize(
    "guard",
    [
        policy({"host": "api.anthropic.com", "port": 443}),
        {"model_endpoint": {"host": "gateway.example"}},
        {
            "model_endpoint": {"host": "api.anthropic.com", "credential": "model"},
            "credentials": [{"name": "model", "from_env": "KEY"}],
        },
    ],
)
def test_a_route_that_the_operator_chose_gets_no_login(guard):
    assert not state("claude", guard)[1].token_hosts
    assert OWN_TOKEN in planned("claude", guard)


def test_model_endpoint_can_narrow_the_agents_own_route():
    model = {"host": "api.anthropic.com", "allowed_paths": ["/v1/messages/count_tokens"]}
    built = state("claude", {"model_endpoint": model})[1]
    assert built.token_hosts and built.policy.model.paths == ("/v1/messages/count_tokens",)


@pytest.mark.parametrize(
    ("guard", "why"),
    [
        ({"topology": "outside"}, "use topology inside"),
        ({"l7": {"mcp": {"allowed_tools": ["a"]}}}, "would apply to no request"),
    ],
)
def test_what_cannot_work_with_a_login_is_refused(guard, why):
    with pytest.raises(Contradictory, match=why):
        state("claude", guard)


@pytest.mark.parametrize(
    ("agent", "auth", "stays"), [("claude", "login", 1), ("codex", "login", 0), ("claude", "token", 0)]
)
def test_a_refused_change_keeps_the_login_only_if_both_sides_have_it(agent, auth, stays):
    old = state("claude", allow=["a.example:443"])[1]
    kept = narrowed(old, state(agent, allow=["b.example:443"], auth=auth)[0], Site(), NO_HOST)
    call = Decider(kept, NO_HOST).request("api.anthropic.com", 443, "https", "POST", "/v1/messages")
    assert "a.example" not in kept.listed
    assert bool(call.allowed and [item for item in call.credentials if item.type == LOGIN]) == bool(stays)


@pytest.mark.parametrize("agent", COVERED)
def test_probe_sends_nothing_that_the_token_host_would_take(agent):
    built = state(agent)[1]
    tried = attempts(Decider(built, NO_HOST), list(built.policy.egress), "label")
    sent = [decision for question, decision in tried if question.method and question.host in built.token_hosts]
    assert sent and not any(decision.allowed for decision in sent)
