"""What the controller makes of sandbox_templates."""

import json

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import Deployment, first_plans
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import decode, encode
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from tests.unit.templates.helpers import KEY, claude, template


def read(*templates, **options):
    return check({"sandboxes": [], "templates": list(templates), **options}, [])


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"workspace": "~/app"}, "the workspace is the folder in which `airlock run` is typed"),
        ({"owner": "alice"}, "users says who may"),
        ({"state": "absent"}, "state: is not for a template"),
        ({"backend": "lima"}, "templates need prepared images, which Lima does not have"),
        ({"overrides": {"network": {"ports": [{"host": 8080, "guest": 80}]}}}, "publish one with `airlock port`"),
        ({"users": []}, "users: is empty"),
        ({"users": "alice"}, "users: must be a list"),
        ({"users": ["alice ALL=(ALL) ALL"]}, "is not a user's name"),
        ({"users": ["%"]}, "is not a user's name"),
        ({"max_sandboxes": 0}, "0 is outside 1 to 1000"),
        ({"name": "../x"}, "is not a sandbox's name"),
        ({"user": ["alice"]}, "did you mean users?"),
        ({"nesting": True}, "template shell: nesting is not allowed here"),
    ],
)
def test_a_mistake_is_told_on_the_controller(keys, says):
    with pytest.raises(Invalid) as refused:
        read(template(**keys))
    assert says in str(refused.value)
    assert len(refused.value.problems) == 1


def test_two_templates_cannot_share_a_name_but_a_sandbox_and_a_template_can():
    with pytest.raises(Invalid, match="is already that of sandbox_templates"):
        read(template(), template("Shell"))
    both = read(template(), sandboxes=[{"name": "shell", "image": "debian"}])
    assert [each.name for each in first_plans(both.deployment)] == ["shell", "template shell"]


def test_a_template_reaches_the_host_whole_and_without_its_secrets():
    deployment = read(claude(secrets={KEY: "hunter2"}, max_sandboxes=2, profiles=["terminal"])).deployment
    sent = json.dumps(encode(deployment))
    assert decode(Deployment, json.loads(sent)) == deployment
    assert "hunter2" not in sent
    assert deployment.templates[0].sandbox.profile.mounts == ()  # the user's folder replaces the built-in one


def test_only_a_templates_own_secrets_share_the_agents_key_with_its_users(monkeypatch):
    monkeypatch.setenv(KEY, "the operator's")
    assert read(claude(), secrets={KEY: "the inventory's"}, secret_env=[KEY]).secrets == {"template claude": {}}
    assert read(claude(secrets={KEY: "shared"})).secrets == {"template claude": {KEY: "shared"}}


def test_the_plan_for_a_new_host_says_who_gains_what():
    [outcome] = first_plans(read(template(users=["alice", "%devs"])).deployment)
    assert outcome.lines[:3] == ("+ gains user: alice", "+ gains user: %devs", "~ sets max_sandboxes: 8")
    assert any("destination: a.example" in line for line in outcome.lines)


def test_the_watchers_key_is_not_one_that_a_user_can_replace():
    watcher = {"api": "anthropic", "url": "https://watch.example/", "model": "small"}
    with pytest.raises(Invalid, match="give the watcher a variable of its own"):
        read(claude(guard={"watcher": watcher | {"from_env": KEY}}))
    assert read(claude(guard={"watcher": watcher | {"from_env": "WATCHER_KEY"}})).deployment.templates
