"""Codex CLI."""

from __future__ import annotations

import base64
import json
import time
from collections.abc import Mapping
from typing import Any

from .agent import TRUSTED, Agent, Api, Context, Login, Npm, text_at

_API = Api("api.openai.com", ("/v1/responses",))
_ACCOUNT = ("accounts/check", "config/bundle", "rate-limit-reset-credits", "settings/user", "usage")
_CHATGPT = Api(
    "chatgpt.com",
    ("/backend-api/codex/responses",),
    ("/backend-api/codex/models?client_version=", *(f"/backend-api/wham/{read}" for read in _ACCOUNT)),
)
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
    "features.enable_request_compression = false",  # Guard reads no request in zstd
)
_NO_CHATGPT = ("features.plugins = false", "features.apps = false", "features.api_key_model_discovery = false")


def _system_files(context: Context) -> dict[str, str]:
    settings = [*_ALWAYS, *(_PLAIN_HTTP if context.model_host in (_API.host, _CHATGPT.host) else ())]
    settings += [] if context.reaches(_CHATGPT.host) and context.model_host != _CHATGPT.host else _NO_CHATGPT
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


def _claim(answer: Mapping[str, Any], *keys: str) -> str:
    payload = text_at(answer, "id_token").partition(".")[2].partition(".")[0]
    return text_at(json.loads(base64.urlsafe_b64decode(payload + "==")), *keys)


def _login_files(answer: Mapping[str, Any], received: float) -> dict[str, str]:
    tokens = {name: text_at(answer, name) for name in ("id_token", "access_token", "refresh_token")}
    tokens["account_id"] = _claim(answer, "https://api.openai.com/auth", "chatgpt_account_id")
    refreshed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(received))
    return {".codex/auth.json": json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": refreshed})}


_LOGIN = Login(
    api=_CHATGPT,
    token_host="auth.openai.com",
    token_paths=("/api/accounts/deviceauth/token", "/api/accounts/deviceauth/usercode", "/oauth/token"),
    command=("codex", "login", "--device-auth"),
    files=_login_files,
    token_file=".codex/auth.json",
    account=lambda answer: _claim(answer, "email"),
)

AGENT = Agent(
    name="codex",
    title="Codex CLI",
    command="codex",
    source=Npm("@openai/codex", oldest_node="16.0"),
    api=_API,
    api_key=_API_KEY,
    login=_LOGIN,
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
