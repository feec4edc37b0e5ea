"""What an agent is told of its sandbox, as it is written into a guest."""

import tomllib
from dataclasses import replace

import pytest

from airlock.host.guest.configuration import configure
from airlock.library.policy import AllowRule, Grant
from tests.unit.policy.helpers import inputs, revision
from tests.wire.guest.helpers import settings

TOLD = "grep -RlF {} /etc /AGENTS.md 2>/dev/null | grep -v ^/etc/airlock/ || true"


def allowing(host, agent):
    return settings(revision(allow=[host], agent=agent), agent=agent)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "pi"])
def test_the_agents_own_file_follows_the_policy(alpine, agent):
    configure(alpine.shell, allowing("first.example", agent))
    [file] = alpine.sh(TOLD.format("first.example")).split()
    configure(alpine.shell, allowing("second.example", agent))
    assert [alpine.sh(TOLD.format(host)).split() for host in ("first.example", "second.example")] == [[], [file]]


def test_a_file_or_command_of_the_images_own_is_left_alone(alpine):
    own = ("/AGENTS.md", "/usr/local/bin/airlock")
    for path in own:
        alpine.write(path, "the image's\n")
    configure(alpine.shell, allowing("first.example", "pi"))
    assert alpine.sh(f"cat {' '.join(own)}") == "the image's\n" * 2


def test_a_guest_is_written_to_for_a_change_of_policy_and_not_for_a_grant():
    first = allowing("first.example", "claude")
    granted = replace(first.revision, grants=(Grant("1", (AllowRule("second.example", (443,)),), "ann"),))
    assert replace(first, revision=granted).digest == first.digest != allowing("second.example", "claude").digest
    assert allowing("first.example", "").digest == allowing("second.example", "").digest


@pytest.mark.parametrize(
    ("options", "provider", "has_plugins"),
    [
        ({}, "airlock", False),
        ({"guard": {"model_endpoint": {"host": "llm.example"}}}, None, False),  # its base URL is the built-in one's
        ({"agent_auth": "login"}, "airlock", False),
        ({"agent_auth": "login", "guard": {"model_endpoint": {"host": "llm.example"}}}, None, True),  # a tunnel
    ],
)
def test_codex_keeps_what_its_policy_can_carry(alpine, options, provider, has_plugins):
    configure(alpine.shell, settings(revision(agent="codex", **options), agent="codex"))
    config = tomllib.loads(alpine.sh("cat /etc/codex/config.toml"))
    assert (config.get("model_provider"), config["features"].get("plugins", True)) == (provider, has_plugins)


@pytest.mark.parametrize(("host", "npmrc"), [("npm.example", ""), ("first.example", "offline=true\n")])
def test_opencode_installs_only_from_a_registry_that_it_may_reach(alpine, host, npmrc):
    registries = inputs(registries={"npm": "https://npm.example"})[-1]
    configure(alpine.shell, replace(allowing(host, "opencode"), registries=registries))
    assert alpine.sh("cat /home/agent/.config/opencode/.npmrc") == npmrc
