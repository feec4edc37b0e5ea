import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.question import Question
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.reasons import Reason
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import HostNetwork
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Grant
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import amend
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.contradictions import Contradictory, Kind
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.templates import Assembly
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import AllowRule
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, inputs, policy, revision

A = {"host": "a.example", "port": 443}
KEY = {"name": "key", "from_env": "KEY"}
PUSH = {"git": [{"host": "git.example", "repository": "team/app", "push": ["refs/heads/agent/*"]}]}
FORGE = ["git.example:443", "api.git.example:443"]
SERVICE = {"host_services": {"llm.host": "127.0.0.1:11434"}}


def l7(**rules):
    return {"l7": INTERCEPT | rules}


def bound(*hosts, **more):
    return {"credentials": [KEY | {"hosts": list(hosts)} | more]}


def zones(*names, **dns):
    return policy(network={"dns": {"allowed_zones": list(names)} | dns, "egress": [{"host": "*.a.example"}]})


# The options, then the reason that the Decider gives for the counterexample.
REPLAYED = {
    Kind.DOWNLOAD_ONLY_CLASH: [
        ({"guard": l7() | {"download_only": ["*.a.example"], "model_endpoint": A}}, Reason.DOWNLOAD_ONLY),
        ({"guard": l7(**PUSH) | {"download_only": ["git.example"]}, "allow": FORGE}, Reason.DOWNLOAD_ONLY),
    ],
    Kind.DOWNLOAD_ONLY_BYPASS: [
        ({"guard": l7() | {"download_only": ["git.example"]}, "allow": [*FORGE, way]}, Reason.ALLOWED)
        for way in ("ssh.git.example:443", "altssh.git.example:22", "93.184.216.34:443", "93.184.216.34")
    ],
    Kind.ALLOWED_AND_BLOCKED: [
        ({"allow": ["169.254.169.254:80"]}, Reason.BLOCKED_ADDRESS),
        ({"allow": ["[::ffff:127.0.0.1]:80"]}, Reason.BLOCKED_ADDRESS),
        ({"allow": ["10.0.0.1"]}, Reason.PRIVATE_ADDRESS),
        ({"allow": ["localhost:80"]}, Reason.BLOCKED_HOST),
        ({"allow": ["*.a.example"], "boundary": {"blocked_hosts": ["bad.a.example"]}}, Reason.BLOCKED_HOST),
        ({"allow": ["x.a.example"], "boundary": {"blocked_hosts": ["*.a.example"]}}, Reason.BLOCKED_HOST),
        ({"allow": ["*.a.example"], "boundary": {"allowed_hosts": ["a.example"]}}, Reason.OUTSIDE_ALLOWED_HOSTS),
        ({"allow": ["a.example"], "boundary": {"allowed_hosts": ["a.example:443"]}}, Reason.OUTSIDE_ALLOWED_HOSTS),
        ({"allow": ["llm.host:22"], "boundary": SERVICE}, Reason.PORT_NOT_ALLOWED),
        ({"allow": ["a.example:80"], "guard": {"model_endpoint": A}}, Reason.PORT_NOT_ALLOWED),
    ],
    Kind.CREDENTIAL_OUTSIDE_POLICY: [
        ({"guard": bound("a.example") | l7()}, Reason.HOST_NOT_ALLOWED),
        ({"guard": bound("*.a.example") | l7(), "allow": ["x.a.example"]}, Reason.HOST_NOT_ALLOWED),
        ({"guard": bound("a.example", port=8443) | l7(), "allow": ["a.example:443"]}, Reason.PORT_NOT_ALLOWED),
    ],
    Kind.MODEL_WITHOUT_EGRESS: [({"guard": policy(model=A)}, Reason.HOST_NOT_ALLOWED)],
    Kind.MODEL_EXCEEDS_EGRESS: [
        ({"guard": policy(A | {"allowed_methods": ["GET"]}, model=A)}, Reason.METHOD_NOT_ALLOWED),
        (
            {"guard": policy(A | {"allowed_paths": ["/v1/a*"]}, model=A | {"allowed_paths": ["/v1/*"]})},
            Reason.PATH_NOT_ALLOWED,
        ),
    ],
    Kind.HOST_OUTSIDE_ZONES: [
        ({"guard": zones()}, Reason.OUTSIDE_ZONES),
        ({"guard": zones("x.a.example")}, Reason.OUTSIDE_ZONES),
        ({"guard": zones("example", allowed_record_types=["AAAA"])}, Reason.OUTSIDE_ZONES),
    ],
    Kind.PATH_NEVER_MATCHES: [
        ({"guard": policy(A | {"allowed_paths": ["v1"]}) | l7()}, Reason.PATH_NOT_ALLOWED),
        ({"guard": policy(A | {"allowed_paths": ["/a?b=1"]}) | l7()}, Reason.PATH_NOT_ALLOWED),
        ({"guard": policy(A | {"allowed_paths": ["/a//b"]}) | l7()}, Reason.PATH_NOT_ALLOWED),
        ({"guard": policy(A | {"allowed_paths": ["/a/../b"]}) | l7()}, Reason.AMBIGUOUS_PATH),
        (
            {
                "guard": policy(A | {"allowed_paths": ["/a"]})
                | l7(http=[{"host": "*.a.example", "paths": ["/a", "/b"]}])
            },
            Reason.PATH_NOT_ALLOWED,
        ),
        (
            {"guard": policy(A | {"allowed_methods": ["GET"]}) | l7(http=[{"host": "a.example", "methods": ["PUT"]}])},
            Reason.METHOD_NOT_ALLOWED,
        ),
        (
            {"guard": policy(A | {"allowed_paths": ["/a"]}) | l7(mcp={"hosts": ["a.example"], "paths": ["/mcp"]})},
            Reason.PATH_NOT_ALLOWED,
        ),
        (
            {"guard": policy(A | {"host": "git.example", "allowed_methods": ["GET"]}) | l7(**PUSH)},
            Reason.METHOD_NOT_ALLOWED,
        ),
    ],
    Kind.TRAFFIC_NOT_VISIBLE: [
        ({"guard": policy(A | {"allowed_methods": ["GET"]})}, Reason.NOT_VISIBLE),
        ({"guard": {"policy_template": "read_only_api", "allowlist": ["a.example"]}}, Reason.NOT_VISIBLE),
        ({"guard": policy(A) | {"l7": {"http": [{"host": "*.a.example", "methods": ["GET"]}]}}}, Reason.NOT_VISIBLE),
        ({"guard": policy(A) | {"l7": {"mcp": {"hosts": ["a.example"]}}}}, Reason.NOT_VISIBLE),
        ({"guard": policy(A) | {"l7": {"graphql": {"hosts": ["a.example"]}}}}, Reason.NOT_VISIBLE),
        ({"guard": {"l7": PUSH}, "allow": ["git.example:443"]}, Reason.NOT_VISIBLE),
        ({"guard": bound("a.example"), "allow": ["*.a.example"]}, Reason.NOT_VISIBLE),
    ],
    Kind.CANARY_ALLOWED: [
        ({"guard": {"canaries": {"hostnames": ["x.a.example"]}}, "allow": ["*.a.example"]}, Reason.CANARY_HOSTNAME),
    ],
    Kind.PROFILE_NOT_COVERED: [
        ({"guard": {"policy_template": "no_network"}, "allow": ["a.example:443"]}, Reason.HOST_NOT_ALLOWED),
        ({"guard": policy(A), "allow": ["a.example"]}, Reason.PORT_NOT_ALLOWED),
        ({"guard": policy(A), "allow": ["*.a.example:443"]}, Reason.HOST_NOT_ALLOWED),
    ],
    Kind.SECRET_OVER_PLAIN_HTTP: [
        ({"guard": bound("a.example", port=80), "allow": ["a.example"]}, Reason.WRONG_SCHEME),
        (
            {"guard": {"model_endpoint": A | {"scheme": "http", "credential": "key"}, "credentials": [KEY]}},
            Reason.WRONG_SCHEME,
        ),
    ],
    Kind.GIT_PUSH_BYPASS: [
        ({"guard": l7(**PUSH), "allow": ["git.example"]}, Reason.ALLOWED),
        ({"guard": l7(**PUSH), "allow": ["git.example:443", "ssh.git.example:443"]}, Reason.ALLOWED),
        ({"guard": l7(**PUSH) | bound("git.example", "api.git.example"), "allow": FORGE}, Reason.ALLOWED),
        (
            {
                "guard": l7(**PUSH, http=[{"host": "git.example", "paths": ["/team", "/api/v4"]}])
                | bound("git.example"),
                "allow": FORGE,
            },
            Reason.GIT_BYPASS,
        ),
    ],
}

# The options, then the counterexample.
VALUES = {
    Kind.CREDENTIAL_OUTSIDE_POLICY: [({"guard": {"credentials": [KEY]}}, "$KEY")],
    Kind.CREDENTIAL_UNDECLARED: [({"guard": policy(A, model=A | {"credential": "key"})}, "credential: key")],
    Kind.CREDENTIAL_CLASH: [
        (
            {"guard": policy(A, model=A | {"credential": "key"}, credentials=[KEY, KEY | {"from_env": "B"}])},
            "name: key",
        )
    ],
    Kind.LIMIT_ABOVE_BOUNDARY: [
        ({"guard": {"limits": {"bytes_in": 11}}, "boundary": {"limits": {"bytes_in": 10}}}, "bytes_in: 11")
    ],
    Kind.LIMIT_ABOVE_TOTAL: [
        ({"guard": {"limits": {"bytes_out": 10, "max_request_bytes": 20}}}, "a message of 11 bytes"),
        (
            {"guard": {"limits": {"max_response_bytes": 9}}, "boundary": {"limits": {"bytes_in": 5}}},
            "a message of 6 bytes",
        ),
    ],
    Kind.LIMIT_WITHOUT_MODEL: [({"guard": {"budget": {"tokens": 1}}, "allow": ["a.example"]}, "budget with no model")],
    Kind.TRAFFIC_NOT_VISIBLE: [({"guard": l7(mcp={}), "allow": ["a.example"]}, "l7.mcp with no host to inspect")],
    Kind.TOOL_ALLOWED_AND_DENIED: [
        ({"guard": l7(mcp={"hosts": ["a.example"], "allowed_tools": ["x"]} | rules)}, "tools/call x")
        for rules in (
            {"allowed_methods": ["*"], "denied_tools": ["x"]},
            {"allowed_methods": ["*"], "denied_tools": ["*"]},
            {"allowed_methods": ["tools/list"]},
        )
    ],
    Kind.CANARY_ALLOWED: [
        ({"guard": bound("a.example") | l7() | {"canaries": {"credentials": ["KEY"]}}, "allow": ["a.example"]}, "$KEY")
    ],
    Kind.POLICY_WITH_TEMPLATE: [
        ({"guard": policy() | {name: value}}, f"policy with {name}")
        for name, value in {"policy_template": "no_network", "allowlist": ["a.example"], "model_endpoint": A}.items()
    ],
    Kind.TEMPLATE_INPUT: [
        ({"guard": {"policy_template": "model_only"}}, "model_only without model_endpoint"),
        ({"guard": {"policy_template": "no_network", "allowlist": ["a.example"]}}, "no_network with allowlist"),
    ],
    Kind.PROFILE_NOT_COVERED: [
        ({"guard": policy(network={"deny_lan": False}), "network": {"denyLAN": True}}, "denyLAN: true")
    ],
    Kind.UNRESOLVED_PRESET: [({"network": {"allowPresets": ["npm"]}}, "preset npm")],
}


def cases(table):
    return [(kind, options, expected) for kind, entries in table.items() for options, expected in entries]


def contradictions(**options):
    with pytest.raises(Contradictory) as refusal:
        revision(**options)
    return refusal.value.contradictions


def test_every_kind_has_a_case():
    assert REPLAYED.keys() | VALUES.keys() == set(Kind)


@pytest.mark.parametrize(("kind", "options", "reason"), cases(REPLAYED))
def test_a_counterexample_replays_through_the_decision_function(kind, options, reason):
    (found,) = contradictions(**options)
    guard, network, boundary, registries = inputs(**options)
    draft = Assembly(guard, network, registries).revision(boundary)
    assert found.kind is kind
    assert isinstance(found.counterexample, Question)
    assert found.counterexample.put_to(Decider(draft, NO_HOST)).reason is reason


@pytest.mark.parametrize(("kind", "options", "value"), cases(VALUES))
def test_a_contradiction_that_is_no_request_gives_its_value(kind, options, value):
    assert [(found.kind, found.counterexample) for found in contradictions(**options)] == [(kind, value)]


@pytest.mark.parametrize(
    "options",
    [
        {"allow": ["10.0.0.1:22"]},
        {"allow": ["10.0.0.1"], "network": {"denyLAN": False}},
        {
            "allow": ["*.x.a.example:443"],
            "boundary": {"allowed_hosts": ["*.a.example"], "blocked_hosts": ["a.example"]},
        },
        {"allow": ["*.a.example:22,443"], "guard": {"model_endpoint": A}},
        {"guard": zones("example")},
        {"guard": policy({"host": "*.a.example"}), "allow": ["x.a.example:22"]},
        {"guard": policy(A | {"allowed_paths": ["/a/*/c"]}) | l7(http=[{"host": "a.example", "paths": ["/*/b"]}])},
        {
            "guard": {
                "model_endpoint": {"host": "llm.host", "port": 11434, "scheme": "http", "credential": "key"},
                "credentials": [KEY],
            },
            "boundary": SERVICE,
        },
        {"guard": l7(**PUSH) | bound("git.example"), "allow": FORGE},
        {
            "guard": l7(**PUSH, http=[{"host": "api.git.example", "methods": ["GET"]}])
            | bound("git.example", "api.git.example"),
            "allow": FORGE,
        },
    ],
)
def test_the_sound_twin_is_accepted(options):
    assert revision(**options).policy.egress


def test_all_contradictions_come_in_one_run():
    guard = policy(
        {"host": "127.0.0.1", "port": 80},
        A | {"allowed_paths": ["x"]},
        model={"host": "b.example", "credential": "nobody"},
        limits={"bytes_out": 1, "max_request_bytes": 2},
    )
    assert {found.kind for found in contradictions(guard=guard | {"allowlist": ["c.example"]})} == {
        *(Kind.POLICY_WITH_TEMPLATE, Kind.ALLOWED_AND_BLOCKED, Kind.PATH_NEVER_MATCHES, Kind.TRAFFIC_NOT_VISIBLE),
        *(Kind.MODEL_WITHOUT_EGRESS, Kind.CREDENTIAL_UNDECLARED, Kind.LIMIT_ABOVE_TOTAL),
    }


def test_the_hosts_own_address_is_refused():
    (found,) = contradictions(allow=["10.0.0.1:22"], host_network=HostNetwork(("10.0.0.1",), ()))
    assert "an address of this host" in found.message


def test_a_grant_goes_through_the_verifier():
    base = revision(l7(**PUSH), ["git.example:443"], boundary={"blocked_hosts": ["bad.example"]})

    def granting(host, port):
        return amend(base, NO_HOST, grants=[Grant("g1", (AllowRule(host, (port,)),), "alice")], opened=None)

    assert granting("good.example", 443).hash != base.hash
    for entry in (("bad.example", 443), ("git.example", 22)):
        with pytest.raises(Contradictory, match="grant g1"):
            granting(*entry)
