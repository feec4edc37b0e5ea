"""What a connection's first bytes are, however they were split. No I/O."""

import enum
import re
from dataclasses import dataclass

MAX_FIRST_BYTES = 32 * 1024

# Wider than the standards, since what counts is what some server would take for TLS or for a request line.
_TLS_RECORD = re.compile(rb"[\x14-\x17]\x03|\x16[\x00-\x0f]...\x01|\x15[\x00-\x0f].\x00\x02", re.DOTALL)
_SSL2_HELLO = re.compile(rb"[\x80-\xbf].\x01\x03", re.DOTALL)  # it can offer TLS 1.2, and has no room for a name
_TLS_SO_FAR = re.compile(rb"[\x14-\x17](?:[\x00-\x0f].{0,3})?|[\x80-\xbf](?:.\x01?)?", re.DOTALL)
_METHOD = rb"[\w!#$%&'*+.^`|~-]++"
_ONE_WORD = re.compile(_METHOD)
_WITH_VERSION, _WITH_URL_ALONE = rb"[^\n]*?(?<=\s)HTTP/", rb"[^\S\n]*+[\w+.-]++://\S*+[^\S\n]*+\n"
_REQUEST_LINE = re.compile(rb"\s*+%s[^\S\n](?:%s|%s)" % (_METHOD, _WITH_VERSION, _WITH_URL_ALONE), re.IGNORECASE)
_REQUEST_LINE_SO_FAR = re.compile(rb"\s*+(?:%s(?:[^\S\n][^\n]*+)?)?" % _METHOD)

_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME, _HOST_NAME = 22, 1, 0, 0


class Protocol(enum.Enum):
    TLS = enum.auto()
    HTTP = enum.auto()
    OTHER = enum.auto()
    MALFORMED = enum.auto()  # begins as TLS, and has no server name that can be relied on
    PARTIAL_TLS = enum.auto()
    PARTIAL_LINE = enum.auto()  # nothing yet, or text that may still become a request line


@dataclass(frozen=True)
class FirstBytes:
    protocol: Protocol
    server_name: str = ""

    @property
    def partial(self) -> bool:
        return self.protocol in (Protocol.PARTIAL_TLS, Protocol.PARTIAL_LINE)


def classify(data: bytes) -> FirstBytes:
    """Past MAX_FIRST_BYTES only one unbroken word is still partial, and any part of it is classified as the whole."""
    room = len(data) <= MAX_FIRST_BYTES
    if _TLS_RECORD.match(data):
        try:
            hello = _client_hello(data)
            if hello is None:
                return FirstBytes(Protocol.PARTIAL_TLS if room else Protocol.MALFORMED)
            return FirstBytes(Protocol.TLS, _server_name(hello))
        except ValueError:
            return FirstBytes(Protocol.MALFORMED)
    if _SSL2_HELLO.match(data):
        return FirstBytes(Protocol.TLS)
    if _TLS_SO_FAR.fullmatch(data):
        return FirstBytes(Protocol.PARTIAL_TLS)
    if _REQUEST_LINE.match(data):
        return FirstBytes(Protocol.HTTP)
    if _REQUEST_LINE_SO_FAR.fullmatch(data):
        return FirstBytes(Protocol.PARTIAL_LINE if room or _ONE_WORD.fullmatch(data) else Protocol.HTTP)
    return FirstBytes(Protocol.OTHER)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def fixed(self, length: int) -> bytes:
        start, self._at = self._at, self._at + length
        if self._at > len(self._data):
            raise ValueError("a length runs past its container")
        return self._data[start : self._at]

    def number(self, width: int) -> int:
        return int.from_bytes(self.fixed(width))

    def vector(self, width: int) -> bytes:
        return self.fixed(self.number(width))


def _client_hello(data: bytes) -> bytes | None:
    """The first handshake message's body, joined from its records, or None if some of it is still to come."""
    message, at = bytearray(), 0
    while len(data) >= at + 5:
        length = int.from_bytes(data[at + 3 : at + 5])
        if data[at] != _HANDSHAKE or not length:
            raise ValueError("another record comes before the ClientHello is complete")
        message += data[at + 5 : at + 5 + length]
        at += 5 + length
        if message and message[0] != _CLIENT_HELLO:
            raise ValueError("not a ClientHello")
        if len(message) >= (end := 4 + int.from_bytes(message[1:4])):
            return bytes(message[4:end])
    return None


def _server_name(hello: bytes) -> str:
    """RFC 8446 section 4.1.2 and RFC 6066 section 3. A second name is refused, since servers differ on which counts."""
    reader = _Reader(hello)
    reader.fixed(2 + 32)  # version and random
    for width in (1, 2, 1):  # session, cipher suites, compression
        reader.vector(width)
    extensions = _Reader(reader.vector(2) if reader else b"")
    if reader:
        raise ValueError("bytes follow the extensions")
    lists = []
    while extensions:
        kind, body = extensions.number(2), extensions.vector(2)
        if kind == _SERVER_NAME:
            lists.append(_Reader(body))
    if not lists:
        return ""
    names = _Reader(lists[0].vector(2))
    kind, name = names.number(1), names.vector(2)
    if len(lists) > 1 or lists[0] or names or kind != _HOST_NAME or not name:
        raise ValueError("not exactly one host name")
    return name.decode("ascii")
