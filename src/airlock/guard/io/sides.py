"""The two sides between which one request is carried, in any version of HTTP.

A side raises OSError when its peer is gone or breaks the protocol.
"""

from typing import Protocol

from ..messages import Chunk, Headers, Request, Response


class Side(Protocol):
    """One peer's half of an exchange. One task may read while another sends."""

    @property
    def ended(self) -> bool:
        """Whether the peer's body is complete, and `take` has given all of it."""

    def take(self) -> Chunk:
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
