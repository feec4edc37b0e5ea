"""Allow files: one allow entry a line, with # comments."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

from .allow import MAX_RULES, AllowRule, read_allow_entry, too_many_rules
from .files import MIB, read_text
from .node import Node
from .problems import Invalid, Problem

MAX_BYTES = 4 * MIB


def load_allow_file(path: Path) -> tuple[AllowRule, ...]:
    # Not splitlines(): it also breaks at characters that an editor shows as part of a comment.
    lines = io.StringIO(read_text(path, MAX_BYTES), newline=None)
    entries = [(number, entry) for number, line in enumerate(lines, 1) if (entry := line.partition("#")[0].strip())]
    if len(entries) > MAX_RULES:
        raise Invalid([Problem(str(path), entries[MAX_RULES][0], "allowFile", too_many_rules(len(entries)))])
    root = Node(None, str(path), "allowFile")
    nodes = (replace(root, value=entry, line=number) for number, entry in entries)
    return root.read(lambda _: tuple(filter(None, map(read_allow_entry, nodes))))
