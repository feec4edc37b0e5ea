"""Environment variables, as an inventory gives them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable

from .node import Node

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_NAME_RULE = "use letters, digits and _, and start with no digit"
# For Lima and for SSH all variables travel quoted in one argument, and Linux allows that 128 KiB.
_MOST_BYTES = 96 * 1024


def env_name_parser(complaint: str) -> Callable[[str], str]:
    """It never quotes the text back: the likeliest mistake is to paste a secret in place of its name."""

    def parse(text: str) -> str:
        if not _NAME.fullmatch(text):
            raise ValueError(complaint)
        return text

    return parse


def read_env(node: Node) -> dict[str, str]:
    env = {}
    for name, entry in node.entries().items():
        if not _NAME.fullmatch(name):
            entry.refuse(f"is not a variable's name; {_NAME_RULE}")
        if not entry.given:
            entry.refuse('has no value; write "" for an empty one')
        env[name] = entry.parsed(_parse_value, "")
    if (
        sum(len(shlex.quote(f"{name}={value}").encode(errors="replace")) + 1 for name, value in env.items())
        > _MOST_BYTES
    ):
        node.refuse(f"is over {_MOST_BYTES // 1024} KiB in all, so no command could start; put long values in files")
    return env


def check_secrets(node: Node) -> None:
    """Checks the shape alone, and repeats nothing that could be a secret."""
    for name, entry in node.entries().items():
        if not _NAME.fullmatch(name):
            node.refuse(f"has a key that is not a variable's name; write NAME: value, and in the name {_NAME_RULE}")
        elif entry.given and not isinstance(entry.value, str):
            entry.refuse("must be text; put the value in quotes")


def _parse_value(text: str) -> str:
    if re.search(r"[\x00\r\n]", text):
        raise ValueError("holds a line break or a NUL; keep the value on one line")
    return text


def no_value_for(names: Iterable[str]) -> str:
    return (
        f"no value for {', '.join(sorted(names))}; give it in the sandbox's secrets or in guard_secrets, or in the"
        " controller's environment (where all but the agent's own key must be listed in guard_secret_env)"
    )
