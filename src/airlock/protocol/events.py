"""What Guard reports: one JSON line an event, on a FIFO that the watchdog reads.

Guard parses hostile bytes, so whoever reads its events distrusts them: `parse` takes only what `Event.line` can write.
No event holds a header value or a query, and of a body only the model's name and a proposal. Text may be a guest's;
escape it wherever it is shown.
"""

import enum
import json
import operator
import re
from itertools import compress
from typing import Any, NamedTuple

from airlock.library.policy import Reason

MAX_LINE = 4096  # PIPE_BUF: a write of this size is never torn or interleaved
MAX_ENTRIES = 8
COUNTED = "too many denials to record each"  # the detail of the count that the watchdog records in their place
_MAX_NUMBER = 2**63 - 1
_MAX_ENTRY = 200

# Each field's room as JSON text. With the names and numbers, the sum stays under MAX_LINE.
_ROOM = {
    "reason": 48,
    "host": 255,
    "address": 48,
    "method": 24,
    "path": 512,
    "credential": 128,
    "rule": 320,
    "detail": 600,
    "base_hash": 64,
    "model": 128,
}
_UNESCAPED = re.compile(r"[ !#-\[\]-~]*")
_REASONS = frozenset(Reason)
_NUMBERS = ("port", "status", "bytes_in", "bytes_out", "tokens", "tokens_in", "tokens_cached", "tokens_out", "count")


class Kind(enum.StrEnum):
    DNS = "dns"  # a question
    CONNECT = "connect"  # a connection that is carried unread, or refused before any request
    REQUEST = "request"  # an HTTP request; `credential` names the secret that was swapped in
    TRANSFER = "transfer"  # what an allowed connection or request moved and spent; a denial if Guard cut it short
    CANARY = "canary"  # a canary was touched; `rule` names it
    PROPOSAL = "proposal"  # the guest asks for `entries`; `detail` is its reason


class Verdict(enum.StrEnum):
    ALLOW = "allow"
    DENY = "deny"
    ERROR = "error"  # allowed, but the far side failed


class Event(NamedTuple):
    kind: Kind
    verdict: Verdict
    reason: str = ""  # a Reason
    host: str = ""
    port: int = 0
    address: str = ""  # the real address that was dialled or refused
    method: str = ""  # for a DNS question, the record type
    path: str = ""
    status: int = 0
    credential: str = ""
    rule: str = ""
    detail: str = ""
    bytes_in: int = 0  # towards the guest
    bytes_out: int = 0  # from the guest
    tokens: int = 0
    # Repeats folded into this event; the bytes and tokens are their sums.
    count: int = 1  # type: ignore[assignment]
    entries: tuple[str, ...] = ()
    base_hash: str = ""
    # Of `tokens`, those that the provider reported. The rest are Guard's bound on what it did not report.
    tokens_in: int = 0  # input that was not read from the provider's cache
    tokens_cached: int = 0
    tokens_out: int = 0
    model: str = ""  # as the request named it, if the provider took the request
    listed_as: str = ""  # the policy's narrowest name or wildcard for `host`. The watchdog adds it, and Guard cannot.

    def data(self) -> dict[str, Any]:
        """JSON data, with defaults left out and text cut to fit."""
        given = compress(zip(self._fields, self, strict=True), map(operator.ne, self, _DEFAULTS.values()))
        data = {name: _cut(str(value), _ROOM[name]) if name in _ROOM else value for name, value in given}
        if self.entries:
            data["entries"] = [_cut(entry, _MAX_ENTRY) for entry in self.entries[:MAX_ENTRIES]]
        return data

    def line(self) -> bytes:
        return _encode(self.data()).encode() + b"\n"


_DEFAULTS = dict.fromkeys(Event._fields) | Event._field_defaults
_FROM_GUARD = _DEFAULTS.keys() - {"listed_as"}
_encode = json.JSONEncoder(separators=(",", ":")).encode


def fits_entry(entry: str) -> bool:
    """Whether a proposed entry reaches the reader whole."""
    return _cut(entry, _MAX_ENTRY) == entry


def parse(line: bytes) -> Event:
    """The event on a line, or ValueError. The error quotes nothing from the line."""
    if len(line) > MAX_LINE:
        raise ValueError("the event is too long")
    try:
        data = json.loads(line.decode("ascii"))
    except (ValueError, RecursionError):
        raise ValueError("the event is not JSON") from None
    if not isinstance(data, dict) or not {"kind", "verdict"} <= data.keys() <= _FROM_GUARD:
        raise ValueError("the event has missing or unknown fields")
    for name, value in data.items():
        if not _valid(name, value):
            raise ValueError(f"the event's {name} is not valid")
    kind, verdict, entries = Kind(data.pop("kind")), Verdict(data.pop("verdict")), tuple(data.pop("entries", ()))
    return Event(kind, verdict, entries=entries, **data)


def _valid(name: str, value: object) -> bool:
    if name in _NUMBERS:
        low, high = int(name == "count"), 65535 if name in ("port", "status") else _MAX_NUMBER
        return type(value) is int and low <= value <= high
    if name == "entries":
        return (
            isinstance(value, list)
            and len(value) <= MAX_ENTRIES
            and all(isinstance(entry, str) and fits_entry(entry) for entry in value)
        )
    if name == "reason":
        return isinstance(value, str) and value in _REASONS
    if name in _ROOM:
        return isinstance(value, str) and _cut(value, _ROOM[name]) == value
    return value in list(Kind if name == "kind" else Verdict)


def _cut(text: str, room: int) -> str:
    """The start of `text` that fits `room` once JSON has escaped it, with no lone surrogate."""
    if len(text) <= room and _UNESCAPED.fullmatch(text):
        return text
    text = text[:room].encode(errors="replace").decode()
    while (excess := len(json.dumps(text)) - 2 - room) > 0:
        text = text[: -max(1, excess // 12)]  # one character escapes to at most 12
    return text
