"""What each agent needs in order to start work without a question, and without calls that Guard would refuse."""

import json
from collections.abc import Collection, Mapping

VARIABLES: Mapping[str, Mapping[str, str]] = {
    "claude": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    "opencode": {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"},
    "pi": {"PI_SKIP_VERSION_CHECK": "1"},
}

HOME_PATHS = (".claude.json", ".codex/auth.json", ".codex/config.toml", ".gemini/settings.json")  # see `home_files`

# Whatever a project's settings start runs inside the sandbox, so there is no call to ask whether to trust it.
_CLAUDE_STATE = {"hasCompletedOnboarding": True, "projects": {"/workspace": {"hasTrustDialogAccepted": True}}}
# Codex's own sandbox needs kernel features that a container lacks; here the whole guest is the sandbox.
_CODEX_CONFIG = 'sandbox_mode = "danger-full-access"\ncheck_for_update_on_startup = false\n'
_GEMINI_NO_SEARCH = '[[rule]]\ntoolName = "google_web_search"\ndecision = "deny"\npriority = 100\n'


def system_files(agent: str, model_tools: Collection[str]) -> dict[str, str]:
    """By path: settings that keep the agent from offering its model a provider's tool that Guard would refuse."""
    searches = "web_search" in model_tools
    if agent == "claude":
        claude = {
            "permissions": {"deny": [] if searches else ["WebSearch"]},
            "env": {} if "other" in model_tools else {"CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1"},
        }
        return {"/etc/claude-code/managed-settings.d/airlock.json": json.dumps(claude)}
    if agent == "codex":
        images = "" if "other" in model_tools else "features.image_generation = false\n"
        return {"/etc/codex/config.toml": ("" if searches else 'web_search = "disabled"\n') + images}
    if agent == "gemini":
        fetching = {"experimental": {"directWebFetch": "web_fetch" not in model_tools}}  # from the guest itself
        return {
            "/etc/gemini-cli/policies/airlock.toml": "" if searches else _GEMINI_NO_SEARCH,
            "/etc/gemini-cli/system-defaults.json": json.dumps(fetching),
        }
    return {}


def home_files(agent: str, placeholders: Mapping[str, str]) -> dict[str, str]:
    """By path in the user's home. With no placeholder the agent keeps its own way of logging in."""
    if agent == "claude" and (key := placeholders.get("ANTHROPIC_API_KEY")):
        approved = {"customApiKeyResponses": {"approved": [key[-20:]], "rejected": []}}
        return {".claude.json": json.dumps(_CLAUDE_STATE | approved)}
    if agent == "claude" and "CLAUDE_CODE_OAUTH_TOKEN" in placeholders:
        return {".claude.json": json.dumps(_CLAUDE_STATE)}
    if agent == "codex":
        files = {".codex/config.toml": _CODEX_CONFIG}
        if key := placeholders.get("CODEX_API_KEY"):  # only `codex exec` reads the variable
            files[".codex/auth.json"] = json.dumps({"OPENAI_API_KEY": key})
        return files
    if agent == "gemini" and "GEMINI_API_KEY" in placeholders:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        return {".gemini/settings.json": json.dumps(settings)}
    return {}
