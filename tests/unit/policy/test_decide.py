import sys

import pytest
import yaml

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.l7 import (
    git_push,
    graphql_field,
    graphql_operation,
    mcp_tool,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.reasons import Reason
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Grant
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import AllowRule
from tests.unit.policy import reference
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, decider, policy

ANTHROPIC = ("api.anthropic.com", 443, "https")
TOKEN = {"name": "git", "from_env": "TOKEN", "hosts": ["git.example"]}
PUSH = {"host": "git.example", "repository": "/team/app.git", "push": ["refs/heads/agent/*"]}


def test_a_wildcard_covers_the_apex_and_every_depth_and_nothing_beside():
    guard = decider(allow=["*.a.example:443"])
    assert all(guard.resolve(name).allowed for name in ("a.example", "X.y.A.example.", "_x.a.example"))
    assert not any(guard.resolve(name).allowed for name in ("xa.example", "example", "a.example.evil.test"))
    assert guard.connect("x.a.example", 80).reason is Reason.PORT_NOT_ALLOWED


@pytest.mark.parametrize(
    "host",
    ["", "x/y.a.example", "x\0.a.example", "*.a.example", "x..a.example", "\u212a.a.example", "2130706433", "0x7f.1"],
)
def test_what_is_no_name_is_refused_even_when_open(host):
    assert decider(allow=["*.a.example"], opened=1.0).connect(host, 443).reason is Reason.BAD_NAME


def test_guard_internal_is_answered_and_never_dialled():
    guard = decider(network={"dns": {"disabled": True}}, allow=["a.example"])
    assert guard.resolve("guard.internal").reason is guard.connect("guard.internal", 80).reason is Reason.INTERNAL
    assert not guard.dial("guard.internal", 80, "8.8.8.8").allowed
    assert guard.resolve("a.example").reason is Reason.DNS_DISABLED
    assert guard.connect("a.example", 443).allowed


def test_only_the_model_and_named_hosts_are_decrypted():
    l7 = INTERCEPT | {"http": [{"host": "b.example", "methods": ["GET"]}]}
    names = ["a.example", "b.example", "git.example", "api.anthropic.com"]
    guard = decider({"l7": l7, "credentials": [TOKEN]}, [f"{name}:443" for name in names], agent="claude")
    assert [name for name in names if guard.connect(name, 443).decrypt] == names[1:]
    assert [[item.name for item in guard.connect(name, 443).credentials] for name in names] == [
        [],
        [],
        ["git"],
        ["model"],
    ]


def test_the_model_narrows_a_wider_rule_for_its_host():
    guard = decider(allow=["*.anthropic.com"], agent="claude", opened=1.0)
    assert guard.request(*ANTHROPIC, "POST", "/v1/messages?beta=true").model
    assert guard.request(*ANTHROPIC, "POST", "/v1/files").reason is Reason.PATH_NOT_ALLOWED
    assert guard.request(*ANTHROPIC, "GET", "/v1/messages").reason is Reason.METHOD_NOT_ALLOWED
    assert guard.request(*ANTHROPIC, "POST", "/v1/messages/../files").reason is Reason.AMBIGUOUS_PATH
    assert guard.request("api.anthropic.com", 443, "http", "POST", "/v1/messages").reason is Reason.WRONG_SCHEME
    assert guard.connect("api.anthropic.com", 8443).reason is Reason.PORT_NOT_ALLOWED


def test_egress_rules_are_a_union_of_whole_rules():
    read = {"host": "a.example", "allowed_methods": ["GET"], "allowed_paths": ["/docs"]}
    write = {"host": "a.example", "allowed_methods": ["POST"], "allowed_paths": ["/search"]}
    guard = decider(policy(read, write, {"host": "a.example", "port": 8443}) | {"l7": INTERCEPT})
    assert guard.request("a.example", 443, "https", "GET", "/docs").read_only
    assert not guard.request("a.example", 443, "https", "POST", "/search").read_only
    assert guard.request("a.example", 443, "https", "POST", "/search").origin == "guard.policy.network.egress[1]"
    assert not guard.request("a.example", 443, "https", "POST", "/docs").allowed
    assert not guard.connect("a.example", 8443).inspected


def test_plain_http_is_judged_without_interception():
    guard = decider(policy({"host": "a.example", "port": 80, "allowed_methods": ["GET"]}))
    assert guard.request("a.example", 80, "http", "GET", "/").allowed
    assert not guard.request("a.example", 80, "http", "PUT", "/").allowed
    assert guard.request("a.example", 80, "https", "GET", "/").reason is Reason.NOT_VISIBLE


def test_a_credential_never_goes_in_the_clear():
    guard = decider({"l7": INTERCEPT, "credentials": [TOKEN]}, ["git.example"])
    assert guard.request("git.example", 443, "https", "GET", "/").credentials
    assert guard.request("git.example", 443, "http", "GET", "/").reason is Reason.WRONG_SCHEME
    assert not guard.request("git.example", 80, "http", "GET", "/").credentials


def test_under_topology_outside_only_the_host_reaches_the_model():
    guest = decider({"topology": "outside"}, ["a.example", "api.anthropic.com:443"], agent="claude", opened=1.0)
    loop = Decider(guest.revision, NO_HOST, outside=True)
    assert guest.resolve("api.anthropic.com").reason is Reason.MODEL_OUTSIDE
    assert guest.revision.guest_credentials == ()
    assert loop.request(*ANTHROPIC, "POST", "/v1/messages").credentials
    assert not loop.connect("a.example", 443).allowed
    assert not Decider(decider(agent="claude").revision, NO_HOST, outside=True).connect(*ANTHROPIC[:2]).allowed


def test_a_grant_adds_a_destination_outside_the_zones_and_l7_still_narrows_it():
    grant = Grant("g1", (AllowRule("api.github.com", (443,)),), "alice")
    guard = decider(yaml.safe_load(reference.L7) | {"policy": yaml.safe_load(reference.POLICY)}, grants=[grant])
    assert guard.resolve("api.github.com").origin == "grant g1, approved by alice"
    assert guard.request("api.github.com", 443, "https", "GET", "/repos/a/readme").reason is Reason.GRANTED
    assert not guard.request("api.github.com", 443, "https", "GET", "/user").allowed


def test_a_grant_does_not_make_a_read_only_host_writable():
    settings = {"policy_template": "read_only_api", "allowlist": ["api.a.example:443"], "l7": INTERCEPT}
    guard = decider(settings, grants=[Grant("g1", (AllowRule("*.a.example", (443,)),), "alice")])
    assert guard.request("www.a.example", 443, "https", "POST", "/").allowed
    assert not guard.request("api.a.example", 443, "https", "POST", "/").allowed


def test_opening_adds_destinations_and_lifts_no_rule():
    settings = {"policy_template": "read_only_api", "allowlist": ["a.example:443"], "l7": INTERCEPT}
    guard = decider(settings | {"canaries": {"hostnames": ["*.trap.example"]}}, opened=1.0)
    assert guard.resolve("b.example").reason is guard.connect("8.8.8.8", 22).reason is Reason.OPENED
    assert not guard.request("a.example", 443, "https", "POST", "/").allowed
    assert guard.resolve("x.trap.example").reason is Reason.CANARY_HOSTNAME
    assert not any(guard.resolve(name).allowed for name in ("intranet", "localhost", "metadata.google.internal"))


def test_mcp_and_graphql_rules_apply_to_their_scope_and_never_to_the_model():
    mcp = {"hosts": ["a.example"], "paths": ["/mcp"], "allowed_methods": ["*"], "allowed_tools": ["*"]}
    l7 = INTERCEPT | {"mcp": mcp | {"denied_tools": ["deploy"]}, "graphql": {"operations": ["Read"]}}
    guard = decider({"l7": l7}, ["a.example:443"], agent="claude")
    scoped, beside = (guard.request("a.example", 443, "https", "POST", path) for path in ("//MCP/", "/other"))
    assert (mcp_tool(scoped.mcp, "search").allowed, mcp_tool(scoped.mcp, "Deploy").allowed, beside.mcp) == (
        True,
        False,
        None,
    )
    assert graphql_operation(beside.graphql, "Read", "query").allowed
    assert graphql_operation(beside.graphql, None, "query").reason is Reason.GRAPHQL_OPERATION
    assert graphql_operation(beside.graphql, "Read", "mutation").reason is Reason.GRAPHQL_MUTATION
    assert [graphql_field(beside.graphql, name).allowed for name in ("viewer", "__typename")] == [False, True]
    assert guard.request(*ANTHROPIC, "POST", "/v1/messages").graphql is None


def test_a_push_rule_allows_its_refs_in_its_repository():
    rules = decider({"l7": INTERCEPT | {"git": [PUSH]}}, ["git.example:443"]).connect("git.example", 443).git
    assert git_push(rules, "team/app", "refs/heads/agent/a/b").allowed
    assert git_push(rules, "team/other").reason is Reason.GIT_REPOSITORY
    assert not git_push(rules, "team/app", "refs/heads/agent/a", delete=True).allowed
    for ref in ("refs/heads/main", "refs/tags/agent/a", "refs/heads/agent/../main", "refs/heads/agent"):
        assert git_push(rules, "team/app", ref).reason is Reason.GIT_REF


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("POST", "/team/app.git/git-receive-pack", True),
        ("POST", "/team/app.git/info/lfs/objects/batch", True),
        ("PUT", f"/team/app.git/gitlab-lfs/objects/{'a' * 64}/12", True),
        ("PUT", f"/team/other.git/gitlab-lfs/objects/{'a' * 64}/12", False),
        ("POST", "/team/library/git-upload-pack", True),
        ("GET", "/api/v4/projects", True),
        ("POST", "/api/v4/projects/1/repository/branches", False),
        ("POST", "/api/v1/repos/team/app/contents/x.git/git-upload-pack", False),
        ("POST", "/team/app/-/create/main/git-upload-pack", False),
        ("POST", "/team/app/_new/main/git-upload-pack", False),
    ],
)
def test_a_push_rule_leaves_the_credential_no_other_way_to_write(method, path, allowed):
    guard = decider({"l7": INTERCEPT | {"git": [PUSH]}, "credentials": [TOKEN]}, ["git.example:443"])
    assert guard.request("git.example", 443, "https", method, path).allowed == allowed


def test_deciding_takes_as_many_steps_among_many_hosts_as_among_few():
    def calls(count):
        guard, steps = decider(allow=[f"*.host{number}.example:443" for number in range(count)]), []
        sys.setprofile(lambda *_: steps.append(None))
        decision = guard.request("x.host7.example", 443, "https", "GET", "/")
        sys.setprofile(None)
        assert decision.allowed
        return len(steps)

    assert calls(500) == calls(10)
