"""httptools' callbacks gathered into messages, within bounds. No I/O."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

import httptools

from ...messages import Headers, Spelling

MAX_HEAD = 64 * 1024
MAX_HEADERS = 256
# Parsed, a header takes twenty times its length, so pipelined requests are parsed a slice at a time.
SLICE = 4096
_MAX_FIELDS_A_FEED = SLICE // 2
_TOO_MANY = f"more than {MAX_HEADERS} headers"
_BAD_CODING = "a Transfer-Encoding other than HTTP/1.1's chunked"

FRAMING = frozenset(
    b"connection content-length expect host keep-alive proxy-authorization proxy-connection te transfer-encoding "
    b"upgrade http2-settings".split()
)


class Malformed(OSError):
    """Its text quotes nothing from the message."""


class Fields(NamedTuple):
    """A head's fields, or a trailer's."""

    headers: Headers = ()  # those that go on
    spelling: Spelling = ()
    framing: Mapping[bytes, bytes] = MappingProxyType({})  # those that stop at Guard, repeats joined
    length: int | None = None
    chunked: bool = False

    def tokens(self, name: bytes) -> list[bytes]:
        return _tokens(self.framing.get(name, b""))


_NO_FIELDS = Fields()


@dataclass(slots=True)
class Message:
    version: str = ""
    fields: Fields = _NO_FIELDS
    keep_alive: bool = False
    method: str = ""
    target: bytes = b""
    status: int = 0
    pieces: list[bytes] = field(default_factory=list)
    trailers: Headers = ()
    complete: bool = False


def _fields(spelled: Headers) -> Fields:
    if len(spelled) > MAX_HEADERS:
        raise Malformed(_TOO_MANY)
    headers, framing = [], dict[bytes, bytes]()
    for as_spelled, value in spelled:
        if (name := as_spelled.lower()) not in FRAMING:
            headers.append((name, value.rstrip(b" \t")))
        elif name in framing:
            framing[name] += b"," + value
        else:
            framing[name] = value.rstrip(b" \t")
    declared, coding = framing.get(b"content-length"), framing.get(b"transfer-encoding")
    if coding is not None and _tokens(coding) != [b"chunked"]:
        raise Malformed(_BAD_CODING)
    if coding is not None and declared is not None:
        raise Malformed("both Transfer-Encoding and Content-Length")
    if framing.get(b"connection", b"keep-alive") != b"keep-alive":
        local = set(_tokens(framing[b"connection"]))
        headers = [pair for pair in headers if pair[0] not in local]
    length = None if declared is None else int(declared.lstrip(b"0") or b"0")
    return Fields(tuple(headers), tuple(dict(spelled)), framing, length, coding is not None)


def _tokens(value: bytes) -> list[bytes]:
    return [token.strip() for token in value.lower().split(b",")]


class Parser:
    """A message joins `messages` when its head is whole, and its body goes on growing there."""

    def __init__(self, requests: bool) -> None:
        self.messages: deque[Message] = deque()
        self.error = ""  # what follows `messages` is malformed, and nothing more is parsed
        self.between = True  # no part of a message is waiting for the rest
        self._kind = httptools.HttpRequestParser if requests else httptools.HttpResponseParser
        self._parser = self._kind(self)
        self._message = Message()
        self._target = b""
        self._spelled: list[tuple[bytes, bytes]] = []  # of the head or trailer that is being read
        self._fields_fed = self._unframed = 0

    def feed(self, data: bytes) -> bytes:
        """Returns what follows a head that asks to leave HTTP, which is not parsed."""
        self._unframed += len(data)
        self._fields_fed = 0
        while True:
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = data[upgrade.args[0] :]
                if self._resume_body():
                    continue
                return data
            except httptools.HttpParserError as error:
                self.error = str(error.__context__ if isinstance(error.__context__, Malformed) else error)
            if self._unframed > MAX_HEAD:
                self.error = f"a head or trailer is longer than {MAX_HEAD} bytes"
            elif len(self._spelled) > MAX_HEADERS:
                self.error, self._spelled = _TOO_MANY, []
            return b""

    def _resume_body(self) -> bool:
        """Whether the request that offered an upgrade has a body, which is then parsed next."""
        message, fields = self._message, self._message.fields
        if not message.method or not (fields.chunked or fields.length):
            return False
        # httptools skips the body of a request that offers an upgrade, as some clients do for h2c on every request.
        # A head with the same framing and no offer makes a new parser read it.
        framing = b"transfer-encoding: chunked" if fields.chunked else b"content-length: %d" % (fields.length or 0)
        self._parser, self._fields_fed, fed = self._kind(self), 0, self._fields_fed
        self._parser.feed_data(b"POST / HTTP/1.1\r\n%s\r\n\r\n" % framing)
        self.messages.pop()
        self._message, self._fields_fed, message.complete = message, fed, False
        return True

    def on_message_begin(self) -> None:
        if self._fields_fed > _MAX_FIELDS_A_FEED:
            raise Malformed("too many messages are pipelined behind a body")
        self.between = False

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._spelled.append((name, value))

    def on_headers_complete(self) -> None:
        parser = self._parser
        message = Message(parser.get_http_version(), self._take_fields(), parser.should_keep_alive())
        if message.version not in ("1.1", "1.0"):
            raise Malformed("not HTTP/1.0 or HTTP/1.1")
        if message.fields.chunked and message.version == "1.0":
            raise Malformed(_BAD_CODING)
        if isinstance(parser, httptools.HttpRequestParser):
            message.method, message.target, self._target = parser.get_method().decode(), self._target, b""
        else:
            message.status = parser.get_status_code()
        self._message, self._unframed = message, 0
        self.messages.append(message)

    def on_body(self, piece: bytes) -> None:
        self._unframed = 0
        self._message.pieces.append(piece)

    def on_message_complete(self) -> None:
        if self._spelled:
            if (trailer := self._take_fields()).framing:
                raise Malformed("a trailer that only a header may be")
            self._message.trailers = trailer.headers
        self._unframed = 0
        self._message.complete = self.between = True

    def _take_fields(self) -> Fields:
        spelled, self._spelled = tuple(self._spelled), []
        self._fields_fed += len(spelled) + 4
        return _fields(spelled)
