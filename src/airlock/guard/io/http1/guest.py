"""Guard as an HTTP/1.1 server: one request at a time, in order."""

import asyncio
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from airlock.library.policy import Reason

from ...messages import UPGRADED, Headers, Request, Response
from ...refusal import LocalResponse, Refusal
from .. import responses
from ..channel import Channel
from ..sides import GuestSide
from .parser import SLICE, Message, Parser
from .side import CHUNKED, WEBSOCKET, Side, header_lines

HEAD_SECONDS = 30  # from a head's first byte to its last; an idle connection may wait for ever
HALF_CLOSE_SECONDS = 10

_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus}


async def serve(channel: Channel, handle: Callable[[Request, GuestSide], Awaitable[None]]) -> Request | None:
    """Serve until the connection ends, or until a CONNECT, which is returned. Refuses if a head is malformed."""
    parser = Parser(requests=True)
    while message := await _next_head(channel, parser):
        request = request_of(message)
        if request.method == "CONNECT":
            return request
        guest = _Guest(channel, parser, message)
        with guest:
            await handle(request, guest)
        if not guest.sent:
            return None
        if not guest.reusable:
            break
    await channel.linger()
    return None


async def say(channel: Channel, response: LocalResponse) -> None:
    """Answer what was not a request that could be served, and close."""
    await responses.send(_Guest(channel, Parser(requests=True), Message(version="1.1")), response)
    await channel.linger()


async def _next_head(channel: Channel, parser: Parser) -> Message | None:
    deadline = None
    while not parser.messages:
        if parser.error:
            raise Refusal(Reason.BAD_REQUEST, detail=parser.error)
        try:
            if parser.between:
                data = await channel.read()
            else:
                deadline = deadline or channel.loop.time() + HEAD_SECONDS
                async with asyncio.timeout_at(deadline):
                    data = await channel.read()
        except TimeoutError:
            raise Refusal(Reason.BAD_REQUEST, detail=f"no whole head in {HEAD_SECONDS} seconds", status=408) from None
        except ConnectionResetError:
            return None  # many clients leave with no farewell, and between requests that cuts nothing short
        if not data:
            return None
        channel.unread(parser.feed(data[:SLICE]) + data[SLICE:])
    return parser.messages.popleft()


def request_of(message: Message) -> Request:
    fields = message.fields
    host, headers = fields.framing.get(b"host", b""), fields.headers
    if not host and message.version == "1.1" and message.method != "CONNECT":
        raise Refusal(Reason.BAD_REQUEST, detail="no Host header")
    if b"te" in fields.framing and b"trailers" in fields.tokens(b"te"):
        headers += ((b"te", b"trailers"),)
    websocket = b"upgrade" in fields.framing and b"websocket" in fields.tokens(b"upgrade")
    websocket = websocket and message.method == "GET" and not (fields.length or fields.chunked)
    target, authority = message.target.decode("latin-1"), host.decode("latin-1")
    return Request(message.method, target, authority, headers, fields.length, websocket, fields.spelling)


class _Guest(Side):
    """While entered, it cancels the task when the guest leaves, so that an abandoned request frees its place."""

    _response: Response

    def __init__(self, channel: Channel, parser: Parser, message: Message) -> None:
        super().__init__(channel, parser, message)
        self.reusable = message.keep_alive
        self._modern, self._head_only, self._bodiless = message.version == "1.1", message.method == "HEAD", False
        self._expects = self._modern and b"expect" in message.fields.framing
        self._task = asyncio.current_task(channel.loop)
        self._patience: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._channel.on_hangup = self._hung_up
        if self._channel.hung_up:
            self._hung_up()

    def __exit__(self, *_: object) -> None:
        self._task = None
        if self._patience is not None:
            self._patience.cancel()

    def respond(self, head: Response) -> None:
        self._response = head
        self._bodiless = self._head_only or head.status in (204, 304)
        if head.status == UPGRADED:
            self._upgrade()

    async def wait(self) -> None:
        if self._expects and not self._started:
            self._expects = False
            self._channel.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        await super().wait()

    def _frame(self, data: bytes, end: bool, trailers: Headers) -> bytes:
        return b"" if self._bodiless else super()._frame(data, end, trailers)

    def _head(self, whole: int | None) -> bytes:
        response = self._response
        length = whole if response.length is None and not self._bodiless else response.length
        self._chunked = length is None and self._modern and not (self._bodiless or self._upgraded)
        delimited = self._chunked or self._bodiless or length is not None
        self.reusable &= self._message.complete and delimited and not self._upgraded
        if self._upgraded:
            framing = WEBSOCKET
        else:
            framing = CHUNKED if self._chunked else b"" if length is None else b"Content-Length: %d\r\n" % length
            if not (self.reusable and self._modern):
                framing += b"Connection: keep-alive\r\n" if self.reusable else b"Connection: close\r\n"
        line = _STATUS_LINES.get(response.status) or b"HTTP/1.1 %03d \r\n" % response.status
        return b"%s%s%s\r\n" % (line, header_lines(response.headers, response.spelling), framing)

    def _malformed(self) -> Exception:
        return Refusal(Reason.BAD_REQUEST, detail=self._parser.error)

    def _hung_up(self) -> None:
        if self._task is None or self.sent:
            return
        if self._channel.failed:
            self._task.cancel()
        elif self._patience is None and not self._upgraded:
            # A client that has only closed its half looks the same, until it is sent something. TLS clients never do.
            self._patience = self._channel.loop.call_later(
                0 if self._channel.tls else HALF_CLOSE_SECONDS, self._give_up
            )

    def _give_up(self) -> None:
        if self._task is not None and not self.sent and (self._channel.tls or not self._started):
            self._task.cancel()
