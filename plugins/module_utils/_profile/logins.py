"""Where a user's home keeps keys and logins. No guest is given any of them, by a mount or by a copy."""

from __future__ import annotations

import posixpath

from .._agents import AGENTS

CREDENTIALS = (
    *("~/.ssh", "~/.gnupg", "~/.aws", "~/.config/gcloud", "~/.kube", "~/.docker"),
    *("~/.config/gh", "~/.netrc", "~/.git-credentials"),
)
AGENT_LOGINS = tuple(path for agent in AGENTS.values() for path in agent.login_folders)
LOGIN_FILES = tuple(path for agent in AGENTS.values() for path in agent.login_files)
_LOGIN_NAMES = tuple({f"{posixpath.basename(path)}." for path in LOGIN_FILES})


def is_login_name(name: str) -> bool:
    """In any folder, since each agent's can be moved; and with any ending, as its backups have."""
    return f"{name}.".startswith(_LOGIN_NAMES)
