"""Claude Code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .agent import ANTHROPIC, TRUSTED, Agent, Context, Login, Npm, text_at

_API_KEY, _TOKEN = "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"
_TOKEN_FILE = ".claude/.credentials.json"
# An answer of Guard's own to these would hide an organisation's managed settings.
_API = replace(ANTHROPIC, settings=("/api/claude_code/policy_limits", "/api/claude_code/settings"))
_STATE = {"hasCompletedOnboarding": True, "projects": {folder: {"hasTrustDialogAccepted": True} for folder in TRUSTED}}


def _system_files(context: Context) -> dict[str, str]:
    variables = {} if "other" in context.model_tools else {"CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1"}
    if context.model_host:  # the account's connectors lie outside the model's route
        variables["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false"
    settings = {
        "permissions": {"deny": [] if "web_search" in context.model_tools else ["WebSearch"]},
        "env": variables,
        "skipWebFetchPreflight": True,  # it asks Anthropic about each host, which would carry any name out
    }
    return {
        "/etc/claude-code/managed-settings.d/airlock.json": json.dumps(settings),
        "/etc/claude-code/.claude/rules/airlock.md": context.instructions,  # it would ask before it followed a link
    }


def _home_files(variables: Mapping[str, str]) -> dict[str, str]:
    if key := variables.get(_API_KEY):
        approved = {"customApiKeyResponses": {"approved": [key[-20:]], "rejected": []}}
        return {".claude.json": json.dumps(_STATE | approved)}
    is_signed_in = variables.keys() & {_TOKEN, "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"}
    return {".claude.json": json.dumps(_STATE)} if is_signed_in else {}


def _login_files(answer: Mapping[str, Any], received: float) -> dict[str, str]:
    lifetime = answer.get("expires_in")
    tokens = {
        "accessToken": text_at(answer, "access_token"),
        "refreshToken": text_at(answer, "refresh_token"),
        "expiresAt": int(1000 * (received + (lifetime if isinstance(lifetime, int) else 0))),
        "scopes": text_at(answer, "scope").split(),
    }
    state = _STATE | {"oauthAccount": None}  # its copy of the profile, which may be of an earlier account
    return {_TOKEN_FILE: json.dumps({"claudeAiOauth": tokens}), ".claude.json": json.dumps(state)}


_LOGIN = Login(
    api=replace(_API, settings=(*_API.settings, "/api/oauth/profile", "/api/oauth/claude_cli/roles")),
    token_host="platform.claude.com",
    token_paths=("/v1/oauth/token",),
    command=("claude", "auth", "login", "--claudeai"),
    files=_login_files,
    token_file=_TOKEN_FILE,
    account=lambda answer: text_at(answer, "account", "email_address"),
)

AGENT = Agent(
    name="claude",
    title="Claude Code",
    command="claude",
    source=Npm("@anthropic-ai/claude-code"),
    api=_API,
    api_key=_API_KEY,
    token=_TOKEN,
    login=_LOGIN,
    preset_hosts=(
        *("api.anthropic.com", "claude.ai", "downloads.claude.ai", "platform.claude.com"),
        "statsig.anthropic.com",
    ),
    model_hosts=("api.anthropic.com", "platform.claude.com"),
    login_folders=("~/.claude", "~/.claude.json"),
    login_files=("~/.claude.json", "~/.claude/.credentials.json"),
    project_files=(".claude", ".mcp.json", "claude.md", "claude.local.md"),
    variables={
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    },
    system_files=_system_files,
    home_files=_home_files,
    login_settings={".claude/settings.json": ("apiKeyHelper", "forceLoginMethod", "forceLoginOrgUUID")},
    id_files=(".claude.json.backup*", ".claude/backups", ".claude/statsig", ".claude/telemetry"),
    id_keys={".claude.json": ("userID", "anonymousId", "machineID", "firstStartTime")},
)
