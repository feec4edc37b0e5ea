"""Guard as an HTTP/1.1 client."""

import contextlib

from ...messages import UPGRADED, Request, Response
from ..channel import Channel
from ..sides import OriginSide
from .parser import Malformed, Message
from .side import CHUNKED, WEBSOCKET, Side, header_lines
from .tidy import ResponseParser

_MAX_INTERIM = 16


class Stale(ConnectionResetError):
    """The origin closed a kept-alive connection just as it was used again."""


class Connection:
    """To an origin, or with `prefix` (scheme and authority) and its own `headers` to a proxy before one."""

    def __init__(self, channel: Channel, prefix: str = "", headers: bytes = b"") -> None:
        self.channel, self.prefix, self.headers = channel, prefix, headers
        self.idle = True
        self.used = False
        self.parser = ResponseParser()

    @property
    def available(self) -> bool:
        """Anything that an idle origin sends, its farewell too, ends the connection's use."""
        if not self.idle or self.channel.fd < 0:
            return False
        if self.channel.quiet:
            return True
        with contextlib.suppress(OSError):
            if self.channel.take() is None:
                return True
        self.channel.close()
        return False

    def begin(self) -> OriginSide:
        self.idle = False
        return _Origin(self)

    def close(self) -> None:
        if self.idle:
            self.channel.close()
        self.channel.reset()


async def request_tunnel(channel: Channel, authority: str, headers: bytes) -> int:
    """Ask a proxy to CONNECT, and return its status. What follows its head stays unread."""
    await channel.write(
        b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n" % (authority.encode(), authority.encode(), headers)
    )
    parser, data = ResponseParser(), b""
    while not (parser.messages or parser.error):
        if not (data := data or await channel.read()):
            raise ConnectionResetError("the proxy closed the connection")
        # Line by line, so that the parser stops where the head does: a server that speaks first may be right behind.
        line, end, data = data.partition(b"\n")
        parser.feed(line + end)
    if not parser.messages:
        raise Malformed(parser.error)
    channel.unread(data)
    return parser.messages[0].status


class _Origin(Side):
    _request: Request

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.channel, connection.parser, _AWAITED)
        self._connection = connection

    def request(self, head: Request) -> None:
        self._request = head

    async def response(self) -> Response:
        for _ in range(_MAX_INTERIM):
            message = await self._next_head()
            if message.status >= 200 or message.status == UPGRADED:
                break
        else:
            raise Malformed("too many interim responses")
        self._message = message
        if message.status == UPGRADED:
            if not self._request.websocket or b"websocket" not in message.fields.tokens(b"upgrade"):
                raise Malformed("an upgrade that was not asked for")
            self._upgrade()
        elif self._request.method == "HEAD" or message.status in (204, 304):
            # The parser does not know the method, and would wait for the body that the head describes.
            message.keep_alive &= not message.pieces
            message.pieces, message.complete = [], True
            self._connection.parser = ResponseParser()
        return Response(message.status, message.fields.headers, message.fields.length, message.fields.spelling)

    def close(self) -> None:
        connection, parser = self._connection, self._connection.parser
        connection.idle = connection.used = True
        if not (self.sent and self.ended) or self._channel.unsent:
            self._channel.reset()
        elif not self._message.keep_alive or parser.messages or parser.error or not parser.between:
            self._channel.close()

    async def _next_head(self) -> Message:
        parser = self._parser
        while not parser.messages:
            if parser.error:
                raise self._malformed()
            try:
                if not (data := await self._channel.read()):
                    raise ConnectionResetError("the connection closed with no response")
            except ConnectionError:
                if self._connection.used and parser.between:
                    raise Stale("the connection closed with no response") from None
                raise
            self._channel.unread(parser.feed(data))
        return parser.messages.popleft()

    def _head(self, whole: int | None) -> bytes:
        request, connection = self._request, self._connection
        length = whole if request.length is None else request.length
        self._chunked = length is None
        if length is None:
            framing = CHUNKED
        elif length or request.length is not None or request.method in ("POST", "PUT", "PATCH"):
            framing = b"Content-Length: %d\r\n" % length
        else:
            framing = b""
        if request.websocket:
            framing += WEBSOCKET
        line = f"{request.method} {connection.prefix}{request.target} HTTP/1.1\r\nHost: {request.authority}\r\n"
        headers = header_lines(request.headers, request.spelling)
        return b"%s%s%s%s\r\n" % (line.encode("latin-1"), headers, connection.headers, framing)

    def _ends_with_connection(self) -> bool:
        return self._message.fields.length is None and not self._message.fields.chunked


_AWAITED = Message()  # stands for the response until its head comes, and is never complete
