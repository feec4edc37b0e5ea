"""Codex CLI."""

from __future__ import annotations

import json
from collections.abc import Mapping

from .agent import TRUSTED, Agent, Api, Context, Npm

_API = Api("api.openai.com", ("/v1/responses",))
_API_KEY = "CODEX_API_KEY"
# Codex's own sandbox needs kernel features that a container lacks; here the whole guest is the sandbox.
_CONFIG = 'sandbox_mode = "danger-full-access"\ncheck_for_update_on_startup = false\n'
_ALWAYS = (
    *(f'projects."{folder}".trust_level = "trusted"' for folder in TRUSTED),
    "analytics.enabled = false",
    "features.daemon_auto_start = false",  # it would run a copy of its own, which it updates
)
# The built-in provider tries a WebSocket first, which Guard refuses, and cannot be told not to.
_PLAIN_HTTP = (
    'model_provider = "airlock"',
    'model_providers.airlock = {name = "OpenAI", requires_openai_auth = true, supports_standalone_web_search = true}',
)
_NO_CHATGPT = ("features.plugins = false", "features.api_key_model_discovery = false")


def _system_files(context: Context) -> dict[str, str]:
    settings = [*_ALWAYS, *(_PLAIN_HTTP if context.model_host == _API.host else ())]
    settings += [] if context.reaches("chatgpt.com") else _NO_CHATGPT
    settings += [] if "web_search" in context.model_tools else ['web_search = "disabled"']
    settings += [] if "other" in context.model_tools else ["features.image_generation = false"]
    # Unlike developer_instructions, no setting of the user's replaces this. JSON's string is one of TOML's too.
    told = f"additional_developer_instructions = {json.dumps(context.instructions, ensure_ascii=False)}\n"
    return {"/etc/codex/config.toml": "".join(f"{line}\n" for line in settings), "/etc/codex/requirements.toml": told}


def _home_files(placeholders: Mapping[str, str]) -> dict[str, str]:
    files = {".codex/config.toml": _CONFIG}
    if key := placeholders.get(_API_KEY):  # only `codex exec` reads the variable
        files[".codex/auth.json"] = json.dumps({"OPENAI_API_KEY": key})
    return files


AGENT = Agent(
    name="codex",
    title="Codex CLI",
    command="codex",
    source=Npm("@openai/codex", oldest_node="16.0"),
    api=_API,
    api_key=_API_KEY,
    preset_hosts=("api.openai.com", "auth.openai.com", "chatgpt.com", "releases.openai.com"),
    model_hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
    login_folders=("~/.codex",),
    login_files=("~/.codex/auth.json", "~/.codex/.credentials.json", "~/.codex/.env"),
    project_files=(".codex", ".agents", "agents.md"),
    tools=("curl",),  # it has no tool that fetches a page
    system_files=_system_files,
    home_files=_home_files,
    login_settings={
        ".codex/config.toml": ("forced_login_method", "forced_chatgpt_workspace_id", "cli_auth_credentials_store")
    },
    id_files=(".codex/installation_id",),
)
