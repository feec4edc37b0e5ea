"""HTTP with no version: where a message is going, its head, and the pieces of its body."""

from dataclasses import dataclass
from typing import NamedTuple

# Names are in lower case. Host, Content-Length, Expect, pseudo-headers and what concerns one connection
# are left out: Guard writes its own framing, so no two parsers can disagree about it. `te: trailers` stays.
Headers = tuple[tuple[bytes, bytes], ...]
Spelling = tuple[bytes, ...]  # header names as HTTP/1 spelled them
UPGRADED = 101  # the status that begins a WebSocket


class Destination(NamedTuple):
    host: str
    port: int
    scheme: str = ""  # http or https; empty for a connection that is not read


@dataclass
class Request:
    method: str
    target: str  # the path and query as sent, decoded as Latin-1
    authority: str  # the Host header
    headers: Headers
    length: int | None  # of the body, if declared; the parser holds the body to it
    websocket: bool = False
    spelling: Spelling = ()

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers
    length: int | None  # as declared, also where HEAD or 304 means that no body follows
    spelling: Spelling = ()


@dataclass(slots=True)
class Chunk:
    """A piece of a body, perhaps empty. The last one has `end`, and any trailers."""

    data: bytes
    end: bool = False
    trailers: Headers = ()
    held: bool = False  # a stage kept it, and nothing may be sent for it, not even the head

    def become(self, data: bytes | None) -> None:
        """None holds the chunk back."""
        self.data, self.held = data or b"", self.held or data is None


def header(headers: Headers, name: bytes) -> bytes:
    """Every value under a name, as one list."""
    return b",".join([value for key, value in headers if key == name])


def without(headers: Headers, *names: bytes) -> Headers:
    return tuple([pair for pair in headers if pair[0] not in names])
