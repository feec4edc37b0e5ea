"""Finds the path rules that match a path, without trying each.

If a rule matches a path, then with both decoded, the pieces of the rule between its `*`s occur in the path in order:
the first at its start, and each other within the segment in which the one before it ended. Rules are filed in a tree of
those pieces. The tree only proposes, and `paths.matches` decides.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from urllib.parse import unquote

from . import paths


@dataclass(eq=False, slots=True)
class _Branch:
    rules: list[str] = field(default_factory=list)  # those that end here
    next: dict[str, _Branch] = field(default_factory=dict)  # by piece
    lengths: set[int] = field(default_factory=set)  # of those pieces


class PathIndex:
    def __init__(self, rules: Iterable[str]) -> None:
        self._root = _Branch()
        for rule in dict.fromkeys(rules):
            branch = self._root
            for piece in (_decoded(rule).rstrip("/") + "/").split("*"):
                branch.lengths.add(len(piece))
                branch = branch.next.setdefault(piece, _Branch())
            branch.rules.append(rule)

    def matching(self, path: str) -> set[str]:
        return {rule for rule in set(self._proposed(_decoded(path) + "/")) if paths.matches(rule, path)}

    def _proposed(self, text: str) -> Iterator[str]:
        """Each branch is followed once from each position, however many ways lead there."""
        reached = {(self._root, 0)}
        while reached:
            following = set()
            for branch, position in reached:
                yield from branch.rules
                last = text.find("/", position) if position else 0
                for start, length in product(range(position, last + 1), branch.lengths):
                    if child := branch.next.get(text[start : start + length]):
                        following.add((child, start + length))
            reached = following


def _decoded(path: str) -> str:
    return unquote(path, errors="surrogateescape")
