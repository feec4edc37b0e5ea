"""Sums by name, in bounded room, however many names a guest invents. No I/O.

A tally is exact until it has more names than its limit. The lightest names then give up their rows, and their sums
move to the nameless row of their group. So the sums always add up, and the groups must come from a bounded list that
the guest cannot add to.

Which names stay is decided as in the Misra-Gries summary: whenever names go, those that stay lose as much weight as
the heaviest that went. A name therefore cannot be hidden by feeding it slowly between floods. Whatever the order, what
is missing from a name's row weighs less than the whole tally divided by the limit.
"""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(slots=True)
class Row:
    name: str  # empty for the rest of the group
    group: str
    last: str  # the time of its latest record
    weight: int
    sums: dict[str, int]


class Tally:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._named: dict[tuple[str, str], Row] = {}
        self._rest: dict[tuple[str, str], Row] = {}

    @property
    def names(self) -> int:
        return len(self._named)

    def add(self, row: Row) -> None:
        rows, key = self._named if row.name else self._rest, (row.name, row.group)
        held = rows.get(key) or rows.setdefault(key, Row(*key, row.last, 0, {}))
        held.last, held.weight = max(held.last, row.last), held.weight + row.weight
        for field, amount in row.sums.items():
            held.sums[field] = held.sums.get(field, 0) + amount
        if self.names > 2 * self._limit:  # twice, so that a flood is not sorted at every name
            self.trim(self._limit)

    def trim(self, limit: int) -> None:
        if self.names <= limit:
            return
        ranked = sorted(self._named.values(), key=lambda row: -row.weight)
        self._named = {(row.name, row.group): row for row in ranked[:limit]}
        for row in ranked[:limit]:
            row.weight -= ranked[limit].weight
        for row in ranked[limit:]:
            self.add(Row("", row.group, row.last, 0, row.sums))

    def rows(self) -> Iterator[Row]:
        self.trim(self._limit)
        yield from self._named.values()
        yield from self._rest.values()
