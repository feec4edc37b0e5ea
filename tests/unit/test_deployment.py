"""What the controller checks and sends before it touches a host."""

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import first_plans
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check

CLAUDE = {"name": "box", "image": "images:debian/13", "agent": "claude"}
TOKEN = {
    "name": "box",
    "image": "images:debian/13",
    "overrides": {"network": {"allow": ["git.example:443"]}},
    "guard": {
        "credentials": [{"name": "git", "from_env": "TOKEN", "hosts": ["git.example"]}],
        "l7": {"mode": "intercept", "intercept_ack": True},
    },
}


def sent(sandbox, **arguments):
    return check({"sandboxes": [sandbox], **arguments}, []).secrets["box"]


def test_a_secret_comes_from_the_sandbox_then_guard_secrets_then_the_environment(monkeypatch):
    key = "ANTHROPIC_API_KEY"
    monkeypatch.setenv(key, "environment\n")
    assert sent({**CLAUDE, "secrets": {key: "own"}}, secrets={key: "shared"}) == {key: "own"}
    assert sent({**CLAUDE, "secrets": {key: ""}}, secrets={key: "shared", "UNBOUND": "x"}) == {key: "shared"}
    assert sent(CLAUDE) == {key: "environment"}


def test_a_policy_reads_only_the_controllers_variables_that_the_operator_listed(monkeypatch):
    monkeypatch.setenv("TOKEN", "value")
    assert sent(TOKEN) == {}
    assert sent(TOKEN, secret_env=["TOKEN"]) == {"TOKEN": "value"}


def test_a_secret_that_would_break_out_of_its_header_is_refused_and_not_quoted():
    with pytest.raises(Invalid, match="TOKEN cannot go in a header") as refused:
        sent(TOKEN, secrets={"TOKEN": "hunter2\r\nX-Evil: 1"})
    assert "hunter2" not in str(refused.value)


def test_mistakes_in_the_boundary_and_in_sandboxes_come_in_one_run():
    with pytest.raises(Invalid) as refused:
        sent({**CLAUDE, "ttl": "soon"}, boundary={"blocked_cidr": []}, publish_address="localhost")
    fields = ["guard_boundary.blocked_cidr", "sandbox_publish_address", "sandbox_instances[0].ttl"]
    assert [problem.field for problem in refused.value.problems] == fields


def test_nesting_needs_the_operators_leave():
    assert sent({**CLAUDE, "nesting": True}, boundary={"allow_nesting": True}) is not None
    with pytest.raises(Invalid, match="allow_nesting"):
        sent({**CLAUDE, "nesting": True})


def test_a_registry_that_is_not_known_yet_shows_in_the_plan_as_such():
    deployment = check({"sandboxes": [{"name": "box", "image": "i", "profiles": ["default"]}]}, []).deployment
    lines = first_plans(deployment)[0].lines
    assert "+ gains destination: the pypi registry that the image is set to  (preset pypi)" in lines
    assert ".invalid" not in "".join(lines)


def test_a_secret_that_is_not_given_is_known_on_the_controller(monkeypatch):
    def missing(**arguments):
        return [line.partition(";")[0] for line in check(arguments, []).missing_secrets]

    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    assert missing(sandboxes=[CLAUDE]) == ["box: no value for ANTHROPIC_API_KEY"]
    assert missing(sandboxes=[CLAUDE], secrets={"ANTHROPIC_API_KEY": "key"}) == []
    assert missing(sandboxes=[{**CLAUDE, "state": "absent"}]) == []
    assert missing(templates=[CLAUDE]) == []
    assert missing(templates=[TOKEN]) == ["template box: no value for TOKEN"]


@pytest.mark.parametrize(
    ("extra", "place"),
    [
        ({"ports": []}, "overrides.network.ports"),
        ({"packages": []}, "overrides.packages"),
        ({"memory": "1GiB"}, "overrides.resources.memory"),
        ({"allowlist": []}, "guard.allowlist"),
        ({"overrides": {"allow": []}}, "network.allow"),
    ],
)
def test_a_field_that_was_put_too_high_is_shown_its_place(extra, place):
    with pytest.raises(Invalid, match=f"unknown field; it belongs at {place}$"):
        sent(CLAUDE | extra)
