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
_TWICE = "an object has the same key twice, and servers differ on which counts"

Events = Iterator[tuple[str, Any]]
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
        self._open: list[tuple[Place, Fields]] = [(ROOT, {})]  # a holder, then each object that has begun, at its place
        self._place = ROOT  # of the next value
        self._skipping: int | None = None  # how deep it is in a free-form value

    def feed(self, data: bytes, end: bool) -> Iterator[tuple[Place, Value]]:
        """Nulls are left out, and the document itself comes last, at ROOT."""
        self._parse(data, end)
        if self._events and not self.parts and self._events[0][0] != "start_map":
            raise NotJson("it is not a JSON object")
        self.parts += len(self._events)
        events = iter(self._events)
        if self._skipping is not None:
            self._skip(events, self._skipping)
        yield from self._read(events)
        self._events.clear()

    def _parse(self, data: bytes, end: bool) -> None:
        try:
            if data:
                self._parser.send(data)
            if end:
                self._parser.close()
        except (ijson.JSONError, ValueError, ArithmeticError, SystemError):  # the last for a number of many digits
            raise NotJson("it is not JSON in UTF-8") from None

    def _read(self, events: Events) -> Iterator[tuple[Place, Value]]:
        """One loop, since an agent's turn has thousands of events and a call for each would double its cost."""
        place, (parent, fields) = self._place, self._open[-1]
        for event, value in events:
            if event == "map_key":
                place = self._place_of(parent.name, value)
                if place.name in fields or len(fields) == MAX_FIELDS:
                    raise Unreadable(_TWICE if place.name in fields else f"an object has more than {MAX_FIELDS} keys")
                if place.free_form:
                    fields[place.name] = _NOT_SHOWN
                    self._skip(events, 0)
                continue
            if event == "start_map":
                if len(self._open) > MAX_DEPTH:
                    raise Unreadable(f"it is more than {MAX_DEPTH} objects deep")
                parent, fields = place, {}
                self._open.append((parent, fields))
                continue
            if event == "string":
                shown = value = value if place.whole else value[:MAX_TEXT]
            elif event == "end_map":
                place, value = self._open.pop()
                parent, fields = self._open[-1]
                shown = {"type": value.get("type")}
            else:
                shown = _NOT_SHOWN if event == "start_array" else value
            fields.setdefault(place.name, shown)
            if place.wanted and value is not None:
                yield place, value
        self._place = place

    def _skip(self, events: Events, depth: int) -> None:
        """To the end of one value, or of the events."""
        for event, _ in events:
            if not (depth := depth + _NESTING.get(event, 0)):
                self._skipping = None
                return
        self._skipping = depth
