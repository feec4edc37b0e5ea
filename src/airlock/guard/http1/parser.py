"""httptools' callbacks gathered into messages, within bounds. No I/O."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import httptools

MAX_HEAD = 64 * 1024
MAX_HEADERS = 256
# Parsed, a header takes twenty times its length, so pipelined requests are parsed a slice at a time.
SLICE = 4096
_MAX_FIELDS_A_FEED = SLICE // 2

FRAMING = frozenset(
    b"connection content-length expect host keep-alive proxy-authorization proxy-connection te transfer-encoding "
    b"upgrade http2-settings".split()
)


class Malformed(OSError):
    """Its text quotes nothing from the message."""


@dataclass(slots=True)
class Message:
    method: str = ""
    target: bytes = b""
    status: int = 0
    version: str = ""
    keep_alive: bool = False
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    spelling: dict[bytes, bytes] = field(default_factory=dict)
    framing: dict[bytes, bytes] = field(default_factory=dict)  # the headers that stop at Guard, repeats joined
    pieces: list[bytes] = field(default_factory=list)
    trailers: list[tuple[bytes, bytes]] = field(default_factory=list)
    complete: bool = False

    @property
    def length(self) -> int | None:
        declared = self.framing.get(b"content-length")
        return None if declared is None else int(declared.lstrip(b"0") or b"0")

    @property
    def chunked(self) -> bool:
        return b"transfer-encoding" in self.framing

    def tokens(self, name: bytes) -> list[bytes]:
        return [token.strip() for token in self.framing.get(name, b"").lower().split(b",")]


class Parser:
    """A message joins `messages` when its head is whole, and its body goes on growing there."""

    def __init__(self, requests: bool) -> None:
        self.messages: deque[Message] = deque()
        self.error = ""  # what follows `messages` is malformed, and nothing more is parsed
        self.between = True  # no part of a message is waiting for the rest
        self._kind = httptools.HttpRequestParser if requests else httptools.HttpResponseParser
        self._parser = self._kind(self)
        self._message = Message()
        self._fields = self._fields_fed = self._unframed = 0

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
            return b""

    def _resume_body(self) -> bool:
        """Whether the request that offered an upgrade has a body, which is then parsed next."""
        message = self._message
        if not message.method or not (message.chunked or message.length):
            return False
        # httptools skips the body of a request that offers an upgrade, as some clients do for h2c on every request.
        # A head with the same framing and no offer makes a new parser read it.
        framing = b"transfer-encoding: chunked" if message.chunked else b"content-length: %d" % (message.length or 0)
        self._parser, self._fields_fed, fed = self._kind(self), 0, self._fields_fed
        self._parser.feed_data(b"POST / HTTP/1.1\r\n%s\r\n\r\n" % framing)
        self.messages.pop()
        self._message, self._fields_fed, message.complete = message, fed, False
        return True

    def on_message_begin(self) -> None:
        self._fields_fed += self._fields + 4
        if self._fields_fed > _MAX_FIELDS_A_FEED:
            raise Malformed("too many messages are pipelined behind a body")
        self._message, self._fields, self.between = Message(), 0, False

    def on_url(self, piece: bytes) -> None:
        self._message.target += piece

    def on_header(self, spelled: bytes, value: bytes) -> None:
        message, name = self._message, spelled.lower()
        self._fields += 1
        if self._fields > MAX_HEADERS:
            raise Malformed(f"more than {MAX_HEADERS} headers")
        if name not in FRAMING:
            (message.trailers if message.version else message.headers).append((name, value.rstrip(b" \t")))
            message.spelling[name] = spelled
        elif message.version:
            raise Malformed("a trailer that only a header may be")
        elif name in message.framing:
            message.framing[name] += b"," + value
        else:
            message.framing[name] = value.rstrip(b" \t")

    def on_headers_complete(self) -> None:
        message, parser = self._message, self._parser
        message.version, message.keep_alive = parser.get_http_version(), parser.should_keep_alive()
        if message.version not in ("1.0", "1.1"):
            raise Malformed("not HTTP/1.0 or HTTP/1.1")
        if message.chunked and (message.tokens(b"transfer-encoding") != [b"chunked"] or message.version == "1.0"):
            raise Malformed("a Transfer-Encoding other than HTTP/1.1's chunked")
        if message.chunked and b"content-length" in message.framing:
            raise Malformed("both Transfer-Encoding and Content-Length")
        if isinstance(parser, httptools.HttpRequestParser):
            message.method = parser.get_method().decode()
        else:
            message.status = parser.get_status_code()
        if message.framing.get(b"connection", b"keep-alive") != b"keep-alive":
            local = set(message.tokens(b"connection"))
            message.headers = [pair for pair in message.headers if pair[0] not in local]
        self._unframed = 0
        self.messages.append(message)

    def on_body(self, piece: bytes) -> None:
        self._unframed = 0
        self._message.pieces.append(piece)

    def on_message_complete(self) -> None:
        self._unframed = 0
        self._message.complete = self.between = True
