"""AWS's binary event stream, in which Bedrock answers. No I/O.

A message is its length, its headers' length and a checksum of those two, then its headers, its payload, and a checksum
of it all. Claude's events stand in the payload as `{"bytes": BASE64}`. A client can use no part of a message, so
holding one until it is whole delays nothing.
"""

import base64
import json
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping

from airlock.library.policy import Reason

from ..messages import Headers, header
from ..patterns import Redactor
from ..refusal import Refusal

MAX_MESSAGE = 2 * 1024 * 1024
_PRELUDE = struct.Struct(">III")
_CHECKSUM = 4


def is_event_stream(headers: Headers) -> bool:
    return header(headers, b"content-type").lower().startswith(b"application/vnd.amazon.eventstream")


def events_reader(headers: Headers) -> Callable[[bytes], bytes]:
    """Turns each piece of a response's body into the JSON that it completes. Any other body stays as it is."""
    if not is_event_stream(headers):
        return bytes
    messages = _Messages()
    return lambda piece: b"".join(_inner(payload) or payload for _, payload in messages.feed(piece))


class EventRedactor:
    """A Redactor that writes each message's lengths and checksums anew."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._messages = _Messages()
        self._text = Redactor(replacements)
        self._headers = Redactor({secret: b"*" * len(secret) for secret in replacements})  # each has its length

    def feed(self, piece: bytes, whole: bool) -> bytes:
        return b"".join(self._clean(headers, payload) for headers, payload in self._messages.feed(piece, whole))

    def _clean(self, headers: bytes, payload: bytes) -> bytes:
        if (inner := _inner(payload)) and (clean := self._text.feed(inner, whole=True)) != inner:
            payload = json.dumps({"bytes": base64.b64encode(clean).decode()}).encode()
        headers, payload = self._headers.feed(headers, whole=True), self._text.feed(payload, whole=True)
        lengths = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM, len(headers))
        return _sealed(_sealed(lengths) + headers + payload)


class _Messages:
    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, piece: bytes, end: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """The headers and the payload of each message that is now whole."""
        self._held += piece
        while len(self._held) >= _PRELUDE.size:
            length, of_headers, _ = _PRELUDE.unpack_from(self._held)
            start = _PRELUDE.size + of_headers
            if not (_is_sealed(self._held[: _PRELUDE.size]) and start + _CHECKSUM <= length <= MAX_MESSAGE):
                raise _unreadable(f"is damaged, or over {MAX_MESSAGE >> 20} MiB")
            if len(self._held) < length:
                break
            message = bytes(self._held[:length])
            del self._held[:length]
            if not _is_sealed(message):
                raise _unreadable("has a wrong checksum")
            yield message[_PRELUDE.size : start], message[start:-_CHECKSUM]
        if end and self._held:
            raise _unreadable("is cut short")


def _inner(payload: bytes) -> bytes:
    """Nothing, if the payload wraps no event."""
    try:
        return base64.b64decode(json.loads(payload)["bytes"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return b""


def _sealed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM)


def _is_sealed(data: bytes | bytearray) -> bool:
    return zlib.crc32(data[:-_CHECKSUM]) == int.from_bytes(data[-_CHECKSUM:])


def _unreadable(why: str) -> Refusal:
    return Refusal(Reason.UNREADABLE_RESPONSE, detail=f"The response cannot be checked: an event of its stream {why}.")
