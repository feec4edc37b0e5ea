"""What a path on the command line means to `cp -r`. It stays a string, since pathlib would drop a final / or /."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

MAX_DEPTH = 200  # each level of folders holds a descriptor and a few stack frames


@dataclass(frozen=True)
class Source:
    folder: str  # where to start
    member: str  # what to take from there: one name, or "." for that folder itself
    label: str  # its name inside a target folder; "." puts its contents there

    @classmethod
    def parse(cls, path: str) -> Source:
        folder, _, last = anchored(path).rstrip("/").rpartition("/")
        label = "." if last in ("", "..") else last
        if label == "." or path.endswith("/"):
            return cls(anchored(path), ".", label)
        return cls(f"{folder}/", label, label)


def anchored(path: str) -> str:
    """The same path in a form that no program takes for an option."""
    return path if path.startswith(("/", "./")) else f"./{path}"


def draft_name() -> str:
    """For what is not yet whole."""
    return f".airlock-cp-{secrets.token_hex(8)}"
