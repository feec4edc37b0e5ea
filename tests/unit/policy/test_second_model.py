"""A built-in profile adds no second model to a sandbox's own."""

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import AGENTS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import build_revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.built_in import BUILT_IN, built_in_profile
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.merge import merge
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.presets import PRESETS
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import ProfileSpec
from tests.unit.policy.helpers import NO_HOST, inputs

ANTHROPIC = "api.anthropic.com"
REGISTRIES = {name: f"https://{name}.example" for name in ("apt", "npm", "pypi")}
AGENT_HOSTS = {rule.domain for name in AGENTS for rule in PRESETS[name].rules} - {
    rule.domain for rule in PRESETS["github"].rules
}
GATEWAY = {"model_endpoint": {"host": "gateway.example"}}
MODELS = [
    *({"agent": agent, "agent_auth": auth} for agent in AGENTS for auth in ("api_key", "login")),
    {"agent": "claude", "agent_auth": "token"},
    *({"agent": agent, "guard": GATEWAY} for agent in ("", *AGENTS)),
    {"guard": {"model_endpoint": {"host": ANTHROPIC}}},
]


def built(profiles, guard=None, network=None, **options):
    settings, written, boundary, registries = inputs(guard, network=network, registries=REGISTRIES)
    merged = merge([*map(built_in_profile, profiles), ProfileSpec(written)])
    return build_revision(settings, merged.network, boundary, registries, **options)


def tunnels(revision):
    routes = {host: Decider(revision, NO_HOST).connect(host, 443) for host in AGENT_HOSTS}
    return {host for host, route in routes.items() if route.allowed and not route.inspected}


@pytest.mark.parametrize("profile", BUILT_IN)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_built_in_profile_tunnels_no_host_of_any_agent(profile, model):
    added = tunnels(built([profile], **model)) - tunnels(built([], **model))
    # OpenCode's model is Anthropic's, a login is tunnelled, and its own preset does not have that host.
    logs_in_there = model == {"agent": "opencode", "agent_auth": "login"} and profile not in ("strict", "dev")
    assert added == ({ANTHROPIC} if logs_in_there else set())


def test_codex_with_the_terminal_profile_has_its_own_model_and_the_registry():
    guard = Decider(built(["terminal"], agent="codex"), NO_HOST)
    assert guard.request("api.openai.com", 443, "https", "POST", "/v1/responses").allowed
    assert guard.connect("pypi.example", 443).allowed
    assert not guard.resolve(ANTHROPIC).allowed and not guard.connect(ANTHROPIC, 443).allowed


@pytest.mark.parametrize("network", [{"allow": [f"{ANTHROPIC}:443"]}, {"allowPresets": ["claude"]}])
def test_what_the_operator_wrote_stays(network):
    assert ANTHROPIC in tunnels(built(["terminal"], network=network, agent="codex"))


@pytest.mark.parametrize("agent", ["", "claude", "opencode", "pi"])
def test_with_no_other_model_the_policy_and_its_hash_are_those_of_the_profiles_entries(agent):
    with_profile = built(["terminal"], agent=agent)
    by_hand = built([], network={"allow": [f"{ANTHROPIC}:443"], "allowPresets": ["pypi"]}, agent=agent)
    assert with_profile.hash == by_hand.hash
