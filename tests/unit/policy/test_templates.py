import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.artifacts import artifacts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import AGENTS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import read_guard
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import (
    build_revision,
    presets_in_use,
    provisioning_revision,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._profile import spec
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import AllowRule
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.built_in import built_in_profile
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, inputs, policy, problems, revision

REGISTRIES = {"pypi": "https://pip.example/simple", "npm": "https://npm.example"}
PRIVATE_REGISTRY = {"pypi": {"urls": ["https://pip.example/simple", "https://cdn.example"], "credential": "PIP"}}


def hosts_of(built):
    return [rule.host for rule in built.policy.egress]


@pytest.mark.parametrize(
    ("settings", "hosts"),
    [
        ({}, ["api.openai.com", "pip.example"]),
        ({"policy_template": "no-network"}, []),
        ({"policy_template": "model_only"}, ["api.openai.com"]),
        (
            {"policy_template": "model_plus_allowlist", "allowlist": ["a.example"]},
            ["a.example", "api.openai.com", "pip.example"],
        ),
        ({"policy_template": "read_only_api", "allowlist": ["a.example"], "l7": INTERCEPT}, ["a.example"]),
        (policy({"host": "a.example"}), ["a.example"]),
    ],
)
def test_each_template_takes_what_it_should_of_a_built_in_profile_and_an_agent(settings, hosts):
    guard, _, boundary, registries = inputs(settings, registries=REGISTRIES)
    network = built_in_profile("default").network
    assert hosts_of(build_revision(guard, network, boundary, registries, agent="codex")) == hosts
    assert presets_in_use(guard, network, "codex") == (("pypi",) if "pip.example" in hosts else ())


@pytest.mark.parametrize("agent", spec.AGENTS)
def test_an_agent_alone_makes_a_policy(agent):
    built = revision(agent=agent)
    assert built.secret_names == (() if agent == "cursor" else (AGENTS[agent].api_key,))
    assert built.policy.egress


def test_a_token_is_brokered_and_a_login_that_cannot_be_held_is_tunnelled():
    assert revision(agent="claude", agent_auth="token").secret_names == ("CLAUDE_CODE_OAUTH_TOKEN",)
    login = revision(
        {"policy_template": "model_only"},
        agent="opencode",
        agent_auth="login",
        registries={"npm": "https://npm.example"},
    )
    assert (login.policy.model, login.secret_names) == (None, ())
    assert "opencode.ai" in hosts_of(login)


def test_the_agents_key_goes_to_another_host_only_when_asked_for():
    gateway = {"host": "gateway.example"}
    assert revision({"model_endpoint": gateway}, agent="claude").secret_names == ()
    asked = revision({"model_endpoint": gateway | {"credential": "model"}}, agent="claude")
    assert [(each["from_env"], each["host"]) for each in artifacts(asked)["bindings"]] == [
        ("ANTHROPIC_API_KEY", "gateway.example")
    ]


def test_provisioning_has_the_registries_and_the_installer_and_only_a_registrys_credential():
    settings = {"credentials": [{"name": "git", "from_env": "GIT", "hosts": ["git.example"]}], "l7": INTERCEPT}
    given = inputs(settings, ["git.example"], {"ports": ["80:80"]}, registries=PRIVATE_REGISTRY)
    built = provisioning_revision(*given, presets=["pypi"], rules=[AllowRule("install.example", (443,))])
    assert (hosts_of(built), built.secret_names, built.ports) == (
        ["cdn.example", "install.example", "pip.example"],
        ("PIP",),
        (),
    )
    guard = Decider(built, NO_HOST)
    assert [host for host in hosts_of(built) if guard.connect(host, 443).decrypt] == ["pip.example"]


def test_a_registrys_credential_is_bound_only_while_its_preset_is_used():
    assert revision(registries=PRIVATE_REGISTRY).secret_names == ()
    built = revision({"l7": INTERCEPT}, network={"allowPresets": ["pypi"]}, registries=PRIVATE_REGISTRY)
    assert [each["host"] for each in artifacts(built)["bindings"]] == ["pip.example"]


def test_routes_and_resolver_say_how_each_rule_is_carried():
    settings = {
        "allowlist": [{"host": "b.example", "port": 80, "allowed_methods": ["GET"]}, "llm.host", "8.8.8.8:53"],
        "model_endpoint": {"host": "model.example"},
    }
    compiled = artifacts(revision(settings, boundary={"host_services": {"llm.host": "127.0.0.1:80"}}))
    assert [(route["host"], route["mode"], route["via"]) for route in compiled["routes"]] == [
        ("8.8.8.8", "tunnel", "direct"),
        ("b.example", "http", "direct"),
        ("llm.host", "tunnel", "host service 127.0.0.1:80"),
        ("model.example", "broker", "direct"),
    ]
    assert compiled["resolver"]["names"] == ["b.example", "guard.internal", "llm.host", "model.example"]


def test_the_link_has_ipv6_only_for_an_ipv6_address():
    assert revision(allow=["[2606:4700::1111]:443"]).link.ipv6
    assert not revision(allow=["a.example", "8.8.8.8"]).link.ipv6


@pytest.mark.parametrize("host", ["*", "*.com", "*.*", "0.0.0.0/0", "::/0", "", "."])
def test_no_document_can_say_everything(host):
    assert list(problems(read_guard, policy({"host": host}))) == ["policy.network.egress[0].host"]
    assert list(problems(read_guard, {"allowlist": [host]})) == ["allowlist[0]"]


@pytest.mark.parametrize(
    ("settings", "field", "words"),
    [
        ({"opened": 1}, "opened", "unknown field"),
        ({"policy_template": "open"}, "policy_template", "not a template"),
        ({"watchdog_timeout_ms": 999}, "watchdog_timeout_ms", "1000 to 60000"),
        ({"watchdog_timeout_ms": 60_001}, "watchdog_timeout_ms", "1000 to 60000"),
        ({"max_model_requests": -1}, "max_model_requests", "outside"),
        ({"limits": {"bytes_in": 0}}, "limits.bytes_in", "outside"),
        ({"budget": {"tokens": 1, "per": "week"}}, "budget.per", "day"),
        ({"policy": {"version": 2}}, "policy.version", "only version"),
        ({"policy": {}}, "policy.version", "required"),
        (policy({"host": "a.example", "protocol": "udp"}), "policy.network.egress[0].protocol", "only tcp"),
        (policy({"host": "a.example", "allowed_methods": []}), "policy.network.egress[0].allowed_methods", "is empty"),
        (policy({"host": "a.example", "allowed_paths": ["/**"]}), "policy.network.egress[0].allowed_paths[0]", "one"),
        (policy(network={"dns": {"allowed_record_types": ["TXT"]}}), "policy.network.dns.allowed_record_types[0]", "A"),
        (policy({"host": "a.example", "port": None}), "policy.network.egress[0].port", "has no value"),
        ({"limits": {"bytes_out": None}}, "limits.bytes_out", "has no value"),
        ({"l7": {"mcp": None}}, "l7.mcp", "has no value"),
        ({"model_endpoint": {"host": "*.a.example"}}, "model_endpoint.host", "wildcard"),
        ({"credentials": [{"name": "a", "from_env": "sk-hunter2"}]}, "credentials[0].from_env", "never its value"),
        ({"credentials": [{"name": "a", "from_env": "A", "header": "Host"}]}, "credentials[0].header", "not a header"),
        ({"l7": {"mode": "intercept"}}, "l7.intercept_ack", "must be true"),
        ({"l7": {"mcp": {"allowed_tools": ["read_*"]}}}, "l7.mcp.allowed_tools[0]", "in full"),
        ({"l7": {"git": [{"host": "a.example", "repository": "a", "push": ["main"]}]}}, "l7.git[0].push[0]", "refs/"),
        ({"canaries": {"files": ["../x"]}}, "canaries.files[0]", "plain path"),
        ({"watcher": {"enabled": True, "api": "openai", "model": "m"}}, "watcher.url", "required"),
        ({"thresholds": {"action": "warn"}}, "thresholds", "no threshold"),
        ({"webhook": "https://me:hunter2@a.example"}, "webhook", "password"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(settings, field, words):
    found = problems(read_guard, settings)
    assert list(found) == [field]
    assert words in found[field]
    assert "hunter2" not in found[field]
