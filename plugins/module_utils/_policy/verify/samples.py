"""A few questions that stand for all others.

Host patterns nest or are disjoint, so one host for each pattern meets every combination of rules. The same is done for
ports, methods and paths. The verifier, the plan and `probe` put these to the Decider instead of comparing rules.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, combinations, count, product

from ..decide.decision import Decision
from ..decide.question import Question
from ..schema import path_rules
from ..schema.policy import ordered

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_MAX_PAIRED = 64  # above this many paths on one host, pairs of them are no longer tried


def spare_port(taken: Iterable[int | None]) -> int:
    """A port that stands for all that no rule names."""
    named = set(taken)
    return next(port for port in chain((443, 8443), count(1024)) if port not in named)


def likely_scheme(route: Decision, port: int) -> str:
    """The scheme that a client would use on an allowed route."""
    if route.model or route.service:
        return "https" if route.decrypt and (route.model or port == 443) else "http"
    return "http" if port == 80 else "https"


def path_examples(*routes: Decision) -> tuple[str, ...]:
    """A path for each rule of these routes, and for each overlap of two."""
    rules = ordered(path for route in routes for layer in route.layers for rule in layer for path in rule.paths)
    rules = tuple(rule for rule in rules if not path_rules.flaw(rule))
    wild = combinations(rules, 2) if len(rules) <= _MAX_PAIRED else ()
    overlaps = (path_rules.common_example(*pair) for pair in wild if "*" in "".join(pair))
    return ordered(["/", *map(path_rules.example, rules), *filter(None, overlaps)])


def method_examples(*routes: Decision) -> tuple[str, ...]:
    named = (method for route in routes for layer in route.layers for rule in layer for method in rule.methods)
    return tuple(dict.fromkeys([*_METHODS, *sorted(named)]))


def requests(host: str, port: int, route: Decision) -> Iterator[Question]:
    for path, method in product(path_examples(route), method_examples(route)):
        yield Question(host, port, likely_scheme(route, port), method, path)


def requests_under(rule: str, methods: tuple[str, ...], host: str, port: int, route: Decision) -> Iterator[Question]:
    """Requests under one path rule, its own most general path first."""
    others = (path for layer in route.layers for other in layer if rule not in other.paths for path in other.paths)
    overlaps = (path_rules.common_example(rule, other) for other in others)
    for path in chain([path_rules.example(rule)], filter(None, overlaps)):
        for method in methods or method_examples(route):
            yield Question(host, port, likely_scheme(route, port), method, path)
