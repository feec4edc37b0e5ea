"""The Decider for those who ask about every rule: the verifier and the plan.

Its answers are the Decider's own. It only finds a path's rules by an index, so that asking about each of a host's path
rules does not take their number squared. Guard does without: it would keep an index for each name that a guest tries.
"""

from __future__ import annotations

import functools

from ..schema.path_index import PathIndex
from .decider import Decider
from .decision import RequestRule


class _Layer:
    def __init__(self, rules: tuple[RequestRule, ...]) -> None:
        self._rules = rules
        self._on_any_path = [position for position, rule in enumerate(rules) if not rule.paths]
        self._positions: dict[str, list[int]] = {}
        for position, rule in enumerate(rules):
            for path in rule.paths:
                self._positions.setdefault(path, []).append(position)
        self._index = PathIndex(self._positions)

    def covering(self, path: str) -> list[RequestRule]:
        named = (position for rule in self._index.matching(path) for position in self._positions[rule])
        return [self._rules[position] for position in sorted({*self._on_any_path, *named})]


class IndexedDecider(Decider):
    @functools.cached_property
    def _layers(self) -> dict[int, _Layer]:
        """By the layer's id, since hashing one reads all its rules. An entry keeps its layer, and so that id, alive."""
        return {}

    def _covering(self, layer: tuple[RequestRule, ...], path: str) -> list[RequestRule]:
        if id(layer) not in self._layers:
            self._layers[id(layer)] = _Layer(layer)
        return self._layers[id(layer)].covering(path)
