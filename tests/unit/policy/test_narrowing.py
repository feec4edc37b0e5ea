"""What is left of a policy when its successor is refused."""

from itertools import product

import pytest
from hypothesis import given, settings

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import Site
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.narrowing import narrowed
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Grant
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import AllowRule
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import ProfileSpec
from tests.unit.policy import strategies
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, inputs, policy, revision

BOTH = ["a.example", "b.example"]


def left(old, guard=None, allow=(), network=None, agent=""):
    settings, written, _, _ = inputs(guard, allow, network)
    return narrowed(old, Sandbox("box", profile=ProfileSpec(written), guard=settings, agent=agent), Site(), NO_HOST)


def rules(result):
    return [str(rule).replace(" on any port", "") for rule in result.policy.egress]


def credential(variable):
    return {"l7": INTERCEPT, "credentials": [{"name": "git", "from_env": variable, "hosts": ["a.example"]}]}


def tools(*names):
    mcp = {"hosts": ["a.example"], "allowed_methods": ["tools/call"], "allowed_tools": list(names)}
    return {"l7": INTERCEPT | {"mcp": mcp}}


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        (BOTH, [], []),
        (BOTH, ["b.example", "c.example"], ["b.example"]),
        (["*.a.example:443"], ["x.a.example", "c.example"], ["x.a.example:443"]),
        (["x.a.example:22,443"], ["*.a.example:443,8443"], ["x.a.example:443"]),
        (BOTH, ["a.example", "169.254.169.254"], ["a.example"]),
    ],
)
def test_only_destinations_of_both_stay(old, new, kept):
    assert rules(left(revision(allow=old), allow=new)) == kept


def test_a_change_that_only_adds_leaves_the_revision_as_it_is():
    old = revision({"limits": {"bytes_out": 100}}, BOTH)
    assert left(old, credential("TOKEN"), [*BOTH, "c.example"], {"ports": ["8080:80"]}, "claude") == old


def test_methods_and_paths_are_intersected():
    def guard(methods, paths):
        return policy({"host": "a.example", "allowed_methods": methods, "allowed_paths": paths}) | {"l7": INTERCEPT}

    result = left(revision(guard(["GET", "POST"], ["/v1", "/v2/a"])), guard(["GET", "PUT"], ["/v1/a", "/v2", "/v3"]))
    assert rules(result) == ["a.example (GET under /v1/a, /v2/a)"]


def test_the_lesser_of_each_limit_and_only_common_ports_stay():
    def guard(out, into, tokens, requests):
        limits = {"bytes_out": out, "bytes_in": into}
        return {"limits": limits, "budget": {"tokens": tokens}, "max_model_requests": requests}

    old = revision(guard(10, 90, 500, 7), network={"ports": ["1:1", "2:2"], "denyLAN": False}, agent="claude")
    result = left(old, guard(20, 80, 900, 5), network={"ports": ["2:2", "3:3"]}, agent="claude")
    assert (result.limits.bytes_out, result.limits.bytes_in) == (10, 80)
    assert (result.budget.tokens, result.max_model_requests, result.policy.deny_lan) == (500, 5, True)
    assert ([port.host for port in result.ports], result.policy.egress) == ([2], old.policy.egress)


@pytest.mark.parametrize("new", [credential("OTHER"), {"limits": {"bytes_out": 9}}])
def test_a_host_whose_credential_changes_is_neither_given_the_old_key_nor_tunnelled(new):
    result = left(revision(credential("TOKEN"), BOTH), new, BOTH)
    assert (rules(result), result.secret_names) == (["b.example"], ())


def test_another_agent_has_neither_model():
    assert rules(left(revision(allow=BOTH, agent="claude"), allow=BOTH, agent="codex")) == BOTH


@pytest.mark.parametrize(
    ("new", "allow", "kept", "allowed_tools"),
    [
        (tools("read"), [*BOTH, "c.example"], BOTH, ("read",)),
        (tools("read", "write", "deploy"), ["a.example"], ["a.example"], ("read", "write")),
    ],
)
def test_the_tighter_rules_on_calls_stay(new, allow, kept, allowed_tools):
    result = left(revision(tools("read", "write"), BOTH), new, allow)
    assert (rules(result), result.l7.mcp.allowed_tools) == (kept, allowed_tools)


def test_where_rules_on_calls_are_both_tighter_and_wider_nothing_is_allowed():
    old = revision(tools("read", "write"), BOTH, grants=[Grant("g", (AllowRule("c.example", ()),), "root")], opened=9.0)
    guard = Decider(left(old, tools("read", "deploy"), BOTH), NO_HOST)
    assert not any(guard.connect(host, 443).allowed for host in (*BOTH, "c.example"))


def test_a_grant_stays_and_a_new_canary_name_outranks_it():
    grants = [Grant(host, (AllowRule(host, ()),), "root") for host in BOTH]
    canaries = {"hostnames": ["b.example"], "files": ["~/.netrc"]}
    result = left(revision(allow=["c.example"], grants=grants), {"canaries": canaries})
    assert [Decider(result, NO_HOST).connect(host, 443).reason for host in (*BOTH, "c.example")] == [
        *("granted", "canary_hostname", "host_not_allowed")
    ]
    assert result.canaries.files == ()


@settings(max_examples=25)
@given(strategies.guards(), strategies.guards())
def test_no_request_passes_that_either_policy_refuses_and_a_second_run_changes_nothing(old_guard, new_guard):
    old = revision(old_guard)
    result = left(old, new_guard)
    mine, *sides = (Decider(each, NO_HOST) for each in (result, old, revision(new_guard)))
    places = product([host.replace("*", "x") for host in (*strategies.HOSTS, "model.example")], (*strategies.PORTS, 1))
    targets = ["/", "/repos/ax/readme", *(path.replace("*", "x") for path in strategies.PATHS)]
    for host, port in (place for place in places if mine.connect(*place).allowed):
        for method, target in product((*strategies.METHODS, "PUT"), targets):
            request = (host, port, "http" if port == 80 else "https", method, target)
            assert not mine.request(*request).allowed or all(side.request(*request).allowed for side in sides)
    assert left(result, new_guard) == result


def test_only_the_providers_tools_and_models_of_both_stay():
    old = revision({"model_tools": ["web_search", "mcp"]}, agent="claude")
    result = left(old, {"model_tools": ["web_search", "web_fetch"], "models": ["claude-*"]}, agent="claude")
    assert (result.policy.model, result.model_tools, result.models) == (
        old.policy.model,
        ("web_search",),
        ("claude-*",),
    )


def test_a_host_whose_credential_has_no_value_yet_is_not_left_open_to_a_strangers_key():
    def guard(variable):
        model = {"host": "model.example", "credential": "model"}
        return {"model_endpoint": model, "credentials": [{"name": "model", "from_env": variable}]}

    result = left(revision(guard("KEY"), BOTH), guard("NEW_KEY"), BOTH)
    route = Decider(result, NO_HOST).connect("model.example", 443)
    assert (not route.allowed or route.credentials) and set(BOTH) <= set(rules(result))
