"""Tells which denied DNS questions belong to one attempt, so that the attempt is recorded once.

To reach a host, a client asks about its name once for each of a few types, and a resolver may repeat a question. So the
attempts on a name are as many as the questions of its most asked type, not counting repeats. Questions about different
names, or of any other type, are never taken together, and a question has at most one repeat. However a guest asks,
every name is recorded, and one denial stands for at most eight questions.
"""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from airlock.library.policy import Reason

ATTEMPT_SECONDS = 1.0  # the longest pause between the questions of one attempt
MAX_NAMES = 1024  # one that is forgotten early is counted again
_MAX_REPEATABLE = 16
_ASKED_TOGETHER = ("A", "AAAA", "HTTPS", "SRV")


@dataclass(slots=True)
class _Name:
    last_asked: float = 0.0
    questions: Counter[str] = field(default_factory=Counter)  # by type
    repeatable: list[tuple[str, int]] = field(default_factory=list)  # the type and the id of each


class Attempts:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._names: OrderedDict[tuple[str, Reason], _Name] = OrderedDict()

    def is_new(self, name: str, kind: str, identifier: int, edns: bool, reason: Reason) -> bool:
        """Whether this question, which was denied for `reason`, begins an attempt."""
        asked, question = self._recent(name, reason), (kind, identifier)
        # A repeat keeps its id. Resolvers repeat after REFUSED; systemd's does after NXDOMAIN too, without EDNS.
        refused = reason is Reason.DNS_RATE_LIMIT
        if question in asked.repeatable and (refused or not edns):
            asked.repeatable.remove(question)
            return False
        if refused or edns:
            asked.repeatable = [*asked.repeatable, question][-_MAX_REPEATABLE:]
        if kind not in _ASKED_TOGETHER:
            return True
        attempts = max(asked.questions.values(), default=0)
        asked.questions[kind] += 1
        return asked.questions[kind] > attempts

    def _recent(self, name: str, reason: Reason) -> _Name:
        now, asked = self._clock(), self._names.pop((name, reason), None)
        if asked is None or now - asked.last_asked > ATTEMPT_SECONDS:
            asked = _Name()
        asked.last_asked, self._names[name, reason] = now, asked
        if len(self._names) > MAX_NAMES:
            self._names.popitem(last=False)
        return asked
