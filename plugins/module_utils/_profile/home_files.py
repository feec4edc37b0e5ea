"""`home_files`: the paths in an owner's home of which the guest gets a copy."""

from __future__ import annotations

from .node import Node


def read_home_files(node: Node) -> tuple[str, ...]:
    return node.each(str)
