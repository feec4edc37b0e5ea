"""Where a user's home keeps keys and logins. No guest is given any of them, by a mount or by a copy."""

from __future__ import annotations

import posixpath

CREDENTIALS = (
    *("~/.ssh", "~/.gnupg", "~/.aws", "~/.config/gcloud", "~/.kube", "~/.docker"),
    *("~/.config/gh", "~/.netrc", "~/.git-credentials"),
)
# Whole folders, which are never mounted: beside the login lie settings and hooks, which the agent runs on the host.
AGENT_LOGINS = (
    *("~/.claude", "~/.claude.json", "~/.codex", "~/.gemini", "~/.cursor", "~/.config/cursor"),
    *("~/.local/share/opencode", "~/.config/opencode", "~/.pi"),
)
# The logins themselves. The rest of those folders may be copied, since nothing of a copy returns to the host.
LOGIN_FILES = (
    *("~/.claude.json", "~/.claude/.credentials.json"),
    *("~/.codex/auth.json", "~/.codex/.credentials.json", "~/.codex/.env"),
    *("~/.gemini/oauth_creds.json", "~/.gemini/google_accounts.json", "~/.gemini/gemini-credentials.json"),
    *("~/.gemini/mcp-oauth-tokens.json", "~/.gemini/mcp-oauth-tokens-v2.json", "~/.gemini/a2a-oauth-tokens.json"),
    "~/.gemini/.env",
    *("~/.cursor/auth.json", "~/.config/cursor/auth.json"),
    *("~/.local/share/opencode/auth.json", "~/.local/share/opencode/mcp-auth.json"),
    *("~/.pi/agent/auth.json", "~/.pi/agent/oauth.json", "~/.pi/agent/mcp-auth.json"),
)
_LOGIN_NAMES = tuple({f"{posixpath.basename(path)}." for path in LOGIN_FILES})


def is_login_name(name: str) -> bool:
    """In any folder, since each agent's can be moved; and with any ending, as its backups have."""
    return f"{name}.".startswith(_LOGIN_NAMES)
