"""Holds back an answer that may carry a token until it can be read, and writes it anew if it was changed."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode

from airlock.library.policy import Reason

from ..refusal import Refusal

MAX_ANSWER = 1 << 20  # of a token service
MAX_ANSWER_PARTS = 100_000
MAX_OTHER_ANSWER = 1 << 16

Document = dict[str, Any]
_BEFORE_JSON = b" \t\r\n\xef\xbb\xbf"
_DECODER = json.JSONDecoder()


class Answer:
    """A JSON object or a form. `edit` tells whether it changed the document.

    One that `may_stream` must not be delayed: of a stream of objects only the first is read, and of a feed nothing.
    Any other is given whole, at its end.
    """

    def __init__(
        self, edit: Callable[[Document], bool], is_form: bool, most: int, must_read: bool, may_stream: bool = False
    ) -> None:
        self._edit, self._is_form, self._most = edit, is_form, most
        self._must_read, self._may_stream = must_read, may_stream
        self._held: bytearray | None = bytearray()

    def feed(self, data: bytes, end: bool) -> bytes:
        if (held := self._held) is None:
            return data
        if self._may_stream and not held and data.isspace():  # a server that keeps the line open
            return data
        held += data
        is_json = bytes(held[:64]).lstrip(_BEFORE_JSON)[:1] in (b"", b"{")
        readable = len(held) <= self._most and (is_json or self._is_form)
        if end and is_json and not (self._must_read or _may_name_a_token(held)):
            return bytes(held)
        may_be_whole = end or (is_json and self._may_stream and b"}" in data)
        read = (self._json if is_json else self._form)(bytes(held)) if readable and may_be_whole else None
        if read is None and readable and not end and not (self._may_stream and _is_a_feed(held)):
            return b""
        if read is None and held and self._must_read:
            detail = f"It may hold a token, and is not a JSON object or a form of at most {self._most >> 10} KiB."
            raise Refusal(Reason.UNREADABLE_RESPONSE, detail=detail)
        self._held = None
        return bytes(held) if read is None else read

    def _json(self, held: bytes) -> bytes | None:
        if sum(map(held.count, b"{[,:")) > MAX_ANSWER_PARTS:
            return None
        text = held.lstrip(_BEFORE_JSON).decode(errors="surrogateescape")
        try:
            document, end = _DECODER.raw_decode(text)
        except (ValueError, RecursionError):
            return None
        if not isinstance(document, dict):
            return None
        return (json.dumps(document) + text[end:]).encode(errors="surrogateescape") if self._edit(document) else held

    def _form(self, held: bytes) -> bytes:
        document = dict(parse_qsl(held.decode(errors="replace").strip(), keep_blank_values=True))
        return urlencode(document).encode() if self._edit(document) else held


def _may_name_a_token(held: bytearray) -> bool:
    """It spares most answers from being parsed. Any letter of a field's name may be escaped."""
    return b'token"' in held.lower() or b'"actions"' in held or b"\\u" in held


def _is_a_feed(held: bytearray) -> bool:
    """It pauses between the items of a list, with no token in sight."""
    in_a_list = held.count(b"[") > held.count(b"]") and held.rstrip(b", \r\n").endswith((b"[", b"}"))
    return in_a_list and b"token" not in held.lower()
