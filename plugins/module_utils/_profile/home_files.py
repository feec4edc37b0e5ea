"""`home_files`: the paths in an owner's home of which the guest gets a copy."""

from __future__ import annotations

from pathlib import PurePosixPath

from .logins import CREDENTIALS, LOGIN_FILES, is_login_name
from .node import Node, quoted
from .paths import parse_host_path

MAX_ENTRIES = 256


def read_home_files(node: Node) -> tuple[str, ...]:
    """Each as ~/PATH, in one spelling."""
    entries = node.at_most(MAX_ENTRIES, lambda count: f"has {count} entries; name at most {MAX_ENTRIES}, or folders")
    return tuple(dict.fromkeys(entries.each(_parse_entry)))


def _parse_entry(text: str) -> str:
    path = PurePosixPath(parse_host_path(text))
    if not text.startswith("~/") or len(path.parts) < 2 or ".." in path.parts or "{{" in text:
        raise ValueError(f"{quoted(text)} is not a path inside the owner's home; write one such as ~/.claude/skills")
    if "*" in text:
        raise ValueError(f"{quoted(text)} is a pattern; name each file, or their folder")
    logins = [PurePosixPath(login) for login in (*LOGIN_FILES, *CREDENTIALS)]
    if any(map(is_login_name, path.parts)) or any(map(path.is_relative_to, logins)):
        raise ValueError(
            f"{quoted(text)} holds a login, and is never copied; remove it, and give the sandbox its keys as secrets"
        )
    if inside := next((login for login in logins if login.is_relative_to(path)), None):
        raise ValueError(f"{quoted(text)} contains the login {inside}; name the files and folders beside that instead")
    return str(path)
