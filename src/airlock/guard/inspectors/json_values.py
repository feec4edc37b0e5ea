"""Reads one JSON object as it arrives, and gives the values that stand at the places of interest.

A value's place follows from its key and its parent's key. Lists are seen through, so a lone value where a list belongs
is found too. No tree is built: an object is given when it closes, with its own fields and the `type` of those that
are objects, and is then forgotten. So memory does not grow with the number of values.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import ijson

MAX_TEXT = 256  # of a string; the rest is not shown
MAX_DEPTH = 64
MAX_FIELDS = 256
_NOT_SHOWN = ()  # as a field: a list, or free-form data
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

Fields = dict[str, Any]
Value = Fields | str | int | Decimal | bool


@dataclass(frozen=True, slots=True)
class Place:
    name: str  # the key, in its usual spelling
    wanted: bool = False
    free_form: bool = False  # nothing below it means anything to the server, so it is only parsed
    top: bool = False  # a field of the document itself
    whole: bool = False  # a string here is shown however long it is


ROOT = Place("", wanted=True, top=True)


class Unreadable(ValueError):
    """Its text quotes nothing of the document."""


class NotJson(Unreadable):
    """As opposed to JSON that has more than one reading."""


class JsonValues:
    def __init__(self, place_of: Callable[[str, str], Place]) -> None:
        """`place_of` takes the parent's name and a key as it is spelled. It may raise Unreadable."""
        self._place_of = place_of
        self.parts = 0  # keys, values and brackets so far
        self._events: list[tuple[str, Any]] = ijson.sendable_list()
        self._parser = ijson.basic_parse_coro(self._events)
        self._open: list[tuple[Place, Fields]] = []  # the objects that have begun, with where each stands
        self._place, self._skipped = ROOT, 0  # of the next value; how deep it is in free-form data

    def feed(self, data: bytes, end: bool) -> Iterator[tuple[Place, Value]]:
        """Nulls are left out, and the document itself comes last, at ROOT."""
        self._parse(data, end)
        self.parts += len(self._events)
        for event, value in self._events:
            if self._skipped or (self._place.free_form and event not in ("map_key", "end_map")):
                self._skipped += _NESTING.get(event, 0)
            elif (found := self._take(event, value)) is not None and self._place.wanted:
                yield self._place, found
        self._events.clear()

    def _parse(self, data: bytes, end: bool) -> None:
        try:
            if data:
                self._parser.send(data)
            if end:
                self._parser.close()
        except (ijson.JSONError, ValueError, ArithmeticError, SystemError):  # the last for a number of many digits
            raise NotJson("it is not JSON in UTF-8") from None

    def _take(self, event: str, value: Any) -> Value | None:
        """The value that this event completes, if any."""
        if event == "start_map":
            if len(self._open) == MAX_DEPTH:
                raise Unreadable(f"it is more than {MAX_DEPTH} objects deep")
            self._open.append((self._place, {}))
            return None
        if not self._open:
            raise NotJson("it is not a JSON object")
        if event == "map_key":
            self._begin_field(value)
            return None
        if event == "end_map":
            self._place, fields = self._open.pop()
            if self._open:
                self._open[-1][1].setdefault(self._place.name, {"type": fields.get("type")})
            return fields
        found: Value | None = value[:MAX_TEXT] if event == "string" and not self._place.whole else value
        self._open[-1][1].setdefault(self._place.name, _NOT_SHOWN if event == "start_array" else found)
        return found

    def _begin_field(self, key: str) -> None:
        parent, fields = self._open[-1]
        self._place = self._place_of(parent.name, key)
        if self._place.name in fields:
            raise Unreadable("an object has the same key twice, and servers differ on which counts")
        if len(fields) == MAX_FIELDS:
            raise Unreadable(f"an object has more than {MAX_FIELDS} keys")
        if self._place.free_form:
            fields[self._place.name] = _NOT_SHOWN
