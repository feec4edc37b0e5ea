from hypothesis import given, settings

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.probes import attempts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema import hosts
from tests.unit.policy import strategies
from tests.unit.policy.helpers import INTERCEPT, decider


def attempts_of(guard):
    return attempts(guard, list(guard.revision.policy.egress), "label")


def test_each_rule_is_tried_from_both_sides():
    rule = {"host": "b.example", "port": 443, "allowed_paths": ["/docs"]}
    guard = decider({"policy_template": "read_only_api", "allowlist": [rule], "l7": INTERCEPT})
    assert [(str(question), decision.allowed) for question, decision in attempts_of(guard)] == [
        ("look up guard.internal", True),
        ("look up label.invalid", False),
        ("connect to 28.161.255.254:443", False),
        ("look up b.example", True),
        ("look up label.b.example", False),
        ("HEAD https://b.example/", False),
        ("HEAD https://b.example/docs", True),
        ("OPTIONS https://b.example/docs", False),
        ("HEAD http://b.example:8443/", False),
    ]


def test_no_attempt_touches_a_canary():
    guard = decider({"canaries": {"hostnames": ["label.a.example", "label.invalid"]}}, ["a.example:22"])
    assert {question.host for question, _ in attempts_of(guard)} == {"guard.internal", "28.161.255.254", "a.example"}


@settings(max_examples=30)
@given(strategies.guards())
def test_every_attempt_is_harmless(guard):
    built = decider(guard)
    own = {hosts.apex(rule.host) for rule in built.revision.policy.egress}
    for question, decision in attempts_of(built):
        assert question.host.removeprefix("label.") in {*own, "invalid", "guard.internal", "28.161.255.254"}
        assert question.method in ("", "HEAD", "GET", "OPTIONS")
        assert not (question.method and decision.model)
