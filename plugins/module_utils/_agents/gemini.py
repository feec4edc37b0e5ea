"""Gemini CLI."""

from __future__ import annotations

import json
from collections.abc import Mapping

from .agent import Agent, Api, Context, Npm

_API_KEY = "GEMINI_API_KEY"
_HOST = "generativelanguage.googleapis.com"
_CALLS = ("countTokens", "generateContent", "streamGenerateContent")
_NO_SEARCH = '[[rule]]\ntoolName = "google_web_search"\ndecision = "deny"\npriority = 100\n'
_CONTEXT = "/etc/gemini-cli/airlock"  # it reads the GEMINI.md of each included folder, and adds the user's folders
_LOGINS = (
    *("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env"),
    *("mcp-oauth-tokens.json", "mcp-oauth-tokens-v2.json", "a2a-oauth-tokens.json"),
)


def _system_files(context: Context) -> dict[str, str]:
    defaults = {
        "context": {"includeDirectories": [_CONTEXT], "loadMemoryFromIncludeDirectories": True},
        "experimental": {"directWebFetch": "web_fetch" not in context.model_tools},  # from the guest itself
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "ui": {"showHomeDirectoryWarning": False},  # a sandbox with no workspace starts there
    }
    return {
        "/etc/gemini-cli/policies/airlock.toml": "" if "web_search" in context.model_tools else _NO_SEARCH,
        "/etc/gemini-cli/system-defaults.json": json.dumps(defaults),
        f"{_CONTEXT}/GEMINI.md": context.instructions,
    }


def _home_files(placeholders: Mapping[str, str]) -> dict[str, str]:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    return {".gemini/settings.json": json.dumps(settings)} if _API_KEY in placeholders else {}


AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    command="gemini",
    source=Npm("@google/gemini-cli", oldest_node="20.0"),
    api=Api(_HOST, tuple(f"/v1beta/models/*:{call}" for call in _CALLS)),
    api_key=_API_KEY,
    preset_hosts=(
        *(_HOST, "accounts.google.com", "oauth2.googleapis.com"),
        *("cloudcode-pa.googleapis.com", "www.googleapis.com"),
    ),
    preset_includes=("npm",),
    model_hosts=(_HOST, "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
    login_folders=("~/.gemini",),
    login_files=tuple(f"~/.gemini/{name}" for name in _LOGINS),
    project_files=(".gemini", "gemini.md"),
    tools=("ripgrep",),
    system_files=_system_files,
    home_files=_home_files,
    id_files=(".gemini/installation_id",),
)
