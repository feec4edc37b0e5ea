"""Reads a `guard:` block together with what the sandbox's agent and its provider add to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from ..module_utils._agents.clouds import CLOUD_AGENT, CLOUDS
from ..module_utils._policy.schema.agents import MODEL_CREDENTIAL, key_variable
from ..module_utils._policy.schema.clouds import read_model_at, usual_credential, with_model
from ..module_utils._policy.schema.config import GuardConfig, read_guard
from ..module_utils._policy.schema.credentials import Credential
from ..module_utils._profile.node import Node


def read_agents_guard(
    fields: Mapping[str, Node],
    agent: str,
    auth: str,
    provider: str,
    open_policy: Callable[[Node], Node | None],
    secrets: Collection[str] = (),
) -> GuardConfig:
    """`fields` are the sandbox's, and `secrets` the variables in its own `secrets`."""
    if not provider:
        usual = Credential(MODEL_CREDENTIAL, key_variable(agent, auth))
        return read_guard(_completed(fields["guard"], usual), open_policy)
    if agent != CLOUD_AGENT:
        fields["agent_provider"].refuse(f"is only for Claude Code; set agent: {CLOUD_AGENT}, or remove it")
    if auth != "api_key":
        fields["agent_auth"].refuse(f"is for Anthropic's own accounts, and {provider} has its own keys; remove it")
    usual = usual_credential(CLOUDS[provider], CLOUDS[provider].token in secrets)
    guard = read_guard(_completed(fields["guard"], usual), open_policy)
    return with_model(guard, read_model_at(provider, fields["env"]), usual)


def _completed(guard: Node, usual: Credential) -> Node:
    """The credential named `model` need not say what the agent's would be anyway."""

    def complete(entry: object) -> object:
        if not isinstance(entry, Mapping) or entry.get("name") != usual.name or entry.keys() & {"from_env", "type"}:
            return entry
        return {**entry, "from_env": usual.from_env or None, "type": usual.type or None}

    if not (isinstance(guard.value, Mapping) and isinstance(entries := guard.value.get("credentials"), list)):
        return guard
    return replace(guard, value={**guard.value, "credentials": [complete(entry) for entry in entries]})
