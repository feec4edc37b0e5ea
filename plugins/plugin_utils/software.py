"""The keys of a sandbox that say what is installed in it, beside its profiles' packages."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..module_utils._agents import AGENTS
from ..module_utils._agents.agent import Script
from ..module_utils._policy.schema.sandbox import Sandbox
from ..module_utils._profile.files import MIB
from ..module_utils._profile.node import Node, quoted
from .library import Library

_VERSION = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){2}(-[0-9A-Za-z][0-9A-Za-z.-]{0,63})?")


def with_software(sandbox: Sandbox, fields: Mapping[str, Node], library: Library) -> Sandbox:
    version = fields["agent_version"]
    if version.given and not fields["agent"].given:
        version.refuse("has no effect without an agent; set agent, or remove it")
    elif version.given and (agent := AGENTS.get(sandbox.agent)) and isinstance(agent.source, Script):
        version.refuse(
            f"{agent.title}'s installer offers only its latest version; remove it, or use an image that has it"
        )
    return replace(
        sandbox, agent_version=version.parsed(_parse_version, ""), setup=_read_setup(fields["setup"], library)
    )


def _parse_version(text: str) -> str:
    """No tag or range, since the same text must always mean the same files."""
    if not _VERSION.fullmatch(text):
        raise ValueError(
            f"{quoted(text)} is not an exact version; write one such as 2.1.358, or leave it out for the latest"
        )
    return text


def _read_setup(node: Node, library: Library) -> str:
    """With the line ends of Unix, and no byte order mark: a shell takes either for part of a command."""
    text = node.text()
    if _is_file_name(text, library):
        content = library.text(replace(node, value=text.strip()))
        if content is not None and not content.strip():
            node.refuse(f"{quoted(text)} is empty; write the script in it, or remove setup")
        text = content or ""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if re.search(r"[\0\ud800-\udfff]", text) or len(text) > MIB:
        node.refuse("is not a shell script of at most 1 MiB; give its text, or the name of a text file")
        return ""
    return text.strip("\n") + "\n" if text.strip() else ""


def _is_file_name(text: str, library: Library) -> bool:
    """One word is, so that a mistyped name is told and not run. So is a line that starts as a relative path does."""
    if not text.strip() or "\n" in text:
        return False
    return len(text.split()) == 1 or text.startswith(("./", "../", "~/")) or library.has_file(text)
