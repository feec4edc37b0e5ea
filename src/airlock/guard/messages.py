"""HTTP with no version: the heads, and the two sides between which `exchange` carries one request.

A side raises OSError when its peer is gone or breaks the protocol.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple, Protocol

# Names are in lower case. Host, Content-Length, Expect, pseudo-headers and what concerns one connection
# are left out: each side writes its own framing, so no two parsers can disagree about it. `te: trailers` stays.
Headers = tuple[tuple[bytes, bytes], ...]
Spelling = tuple[bytes, ...]  # header names as HTTP/1 spelled them
UPGRADED = 101  # the status that begins a WebSocket

# For pure functions of a message's head, which tends to be like the one before.
remembered = functools.lru_cache(32)


class Destination(NamedTuple):
    """Where the guest aimed its connection."""

    host: str
    port: int
    scheme: str = ""  # http or https; empty for a connection that is carried unread


@dataclass(slots=True)
class Request:
    method: str
    target: str  # the path and query as sent, decoded as Latin-1
    authority: str  # as the guest gave it; the exchange checks it
    headers: Headers
    length: int | None  # of the body, if declared; the side holds the body to it
    websocket: bool = False
    spelling: Spelling = ()

    @property
    def size(self) -> int:
        """Of the head."""
        return len(self.method) + len(self.target) + len(self.authority) + size(self.headers)

    def with_headers(self, headers: Headers) -> Request:
        return Request(self.method, self.target, self.authority, headers, self.length, self.websocket, self.spelling)


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers
    length: int | None  # as declared, also where HEAD or 304 means that no body follows
    spelling: Spelling = ()


class Side(Protocol):
    """One peer's half of an exchange. One task may read while another sends."""

    @property
    def ended(self) -> bool:
        """Whether the peer's body is complete, and `take` has given all of it."""

    @property
    def trailers(self) -> Headers:
        """The peer's trailers, once `ended`."""

    def take(self) -> bytes:
        """The part of the peer's body that has arrived, perhaps none. Taking it makes room for more."""

    async def wait(self) -> None:
        """Wait until there is more to take, or the body ends."""

    async def send(self, data: bytes, end: bool, trailers: Headers = ()) -> None:
        """Send the head if it has not gone, then `data`, which may be empty. Waits while the peer is behind."""


class GuestSide(Side, Protocol):
    """Its owner aborts the stream if the exchange ends, in any way, before a `send` with `end`."""

    def respond(self, head: Response) -> None:
        """Set the head that the next `send` begins with."""


class OriginSide(Side, Protocol):
    def request(self, head: Request) -> None:
        """Set the head that the next `send` begins with."""

    async def response(self) -> Response:
        """The final head, or a 101."""

    def close(self) -> None:
        """Called once, at the end. Unless both bodies are complete, the origin must see an abort."""


class OriginConnection(Protocol):
    """A connection to an origin, on which exchanges take turns or run side by side."""

    @property
    def available(self) -> bool:
        """Whether it can take another exchange now."""

    @property
    def idle(self) -> bool:
        """Whether no exchange is using it."""

    def begin(self) -> OriginSide: ...

    def close(self) -> None: ...


def header(headers: Headers, name: bytes) -> bytes:
    """Every value under a name, as one list."""
    return b",".join([value for key, value in headers if key == name])


@remembered
def coding(headers: Headers) -> bytes:
    """The body's Content-Encoding, if it has one."""
    named = header(headers, b"content-encoding").lower()
    return b"" if named == b"identity" else named


@remembered
def is_grpc(headers: Headers) -> bool:
    return header(headers, b"content-type").startswith(b"application/grpc")


@remembered
def without(headers: Headers, *names: bytes) -> Headers:
    return tuple([pair for pair in headers if pair[0] not in names])


@remembered
def size(headers: Headers) -> int:
    return sum([len(name) + len(value) for name, value in headers])
