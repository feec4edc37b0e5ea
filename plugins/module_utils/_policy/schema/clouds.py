"""`agent_provider`: the model and the credential that it adds to a `guard:` block, and what the guest is told."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..._agents.clouds import AWS_KEYS, CLOUDS, Cloud, Setting
from ..._profile.node import Node, quoted
from .agents import MODEL_CREDENTIAL, key_variable, takes_model
from .config import GuardConfig
from .credentials import AWS_KEY_ID, SIGV4, Credential, ordered_credentials
from .policy import GuardPolicy, Model, ordered
from .sandbox import Sandbox


def read_model_at(provider: str, env: Node) -> Model:
    """From the sandbox's variables."""
    cloud, given = CLOUDS[provider], env.entries()
    region, *others = (_read_setting(provider, setting, env) for setting in (cloud.region, *cloud.others))
    for name, node in given.items():
        if name.startswith(cloud.other_regions) and node.value != region:
            node.refuse(f"names another region than {cloud.region.name}, and a sandbox has one model's host; remove it")
    api = cloud.api(region, *others)
    origin = f"agent_provider {provider}"
    return Model(api.host, methods=("POST",), paths=ordered(api.calls), origin=origin)


def _read_setting(provider: str, setting: Setting, env: Node) -> str:
    def parse(text: str) -> str:
        if not re.fullmatch(setting.pattern, text):
            raise ValueError(f"{quoted(text)} is not one that {provider} has; write it like {setting.example}")
        return text

    if not (node := env.entries().get(setting.name)):
        env.refuse(f"agent_provider {provider} needs {setting.name}; add it, as in {setting.name}: {setting.example}")
    return node.parsed(parse, setting.example) if node else setting.example


def usual_credential(cloud: Cloud, has_token: bool) -> Credential:
    if cloud.signs and not has_token:
        return Credential(MODEL_CREDENTIAL, AWS_KEY_ID, type=SIGV4)
    return Credential(MODEL_CREDENTIAL, cloud.token)


def with_model(guard: GuardConfig, usual: Model, credential: Credential) -> GuardConfig:
    """The operator's own model_endpoint and credential come first. A policy that has no place for a model gets none."""
    if not takes_model(guard):
        return guard
    model = guard.model_endpoint or usual
    # As with an API key, the credential goes to another host only if model_endpoint asks for it by name.
    if not model.credential and model.host == usual.host:
        bound = (item.name for item in guard.credentials if model.host in item.hosts and item.port == model.port)
        names = {item.name for item in guard.credentials}
        model = replace(
            model, credential=MODEL_CREDENTIAL if MODEL_CREDENTIAL in names else next(bound, credential.name)
        )
    is_lacking = model.credential == credential.name and not _named(guard.credentials, credential.name)
    added = [replace(credential, origin=usual.origin)] if is_lacking else []
    return replace(guard, model_endpoint=model, credentials=ordered_credentials([*guard.credentials, *added]))


def key_variables(sandbox: Sandbox) -> tuple[str, ...]:
    """The agent's own key, which a user's environment may give. The first is there whenever the key is."""
    if not sandbox.agent_provider:
        return tuple(filter(None, [key_variable(sandbox.agent, sandbox.agent_auth)]))
    guard, cloud = sandbox.guard, CLOUDS[sandbox.agent_provider]
    credential = _models_credential(
        guard.policy or GuardPolicy(model=guard.model_endpoint, credentials=guard.credentials)
    )
    if not credential or credential.from_command:
        return ()
    return AWS_KEYS if credential.type == SIGV4 else (cloud.token,) if credential.from_env == cloud.token else ()


def guest_variables(sandbox: Sandbox, policy: GuardPolicy, placeholders: Mapping[str, str]) -> dict[str, str]:
    """`env`, over what the cloud needs. A token's placeholder goes where the agent looks, whatever its `from_env`."""
    if not sandbox.agent_provider:
        return dict(sandbox.env)
    cloud, credential = CLOUDS[sandbox.agent_provider], _models_credential(policy)
    placeholder = placeholders.get(credential.from_env) if credential and credential.type != SIGV4 else None
    copied = {cloud.reads: placeholder} if placeholder and cloud.reads not in placeholders else {}
    return {**cloud.variables, **copied, **sandbox.env}


def _models_credential(policy: GuardPolicy) -> Credential | None:
    return _named(policy.credentials, policy.model.credential) if policy.model else None


def _named(credentials: tuple[Credential, ...], name: str) -> Credential | None:
    return next((item for item in credentials if item.name == name), None)
