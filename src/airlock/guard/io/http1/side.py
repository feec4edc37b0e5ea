"""What the guest's side and the origin's side of an HTTP/1.1 exchange have in common."""

import abc

from ...messages import Chunk, Headers, Spelling
from ..channel import Channel
from .parser import Malformed, Message, Parser

CHUNKED = b"Transfer-Encoding: chunked\r\n"
WEBSOCKET = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"


def header_lines(headers: Headers, spelling: Spelling) -> bytes:
    spelled = {name.lower(): name for name in spelling}
    return b"".join([b"%s: %s\r\n" % (spelled.get(name, name), value) for name, value in headers])


class Side(abc.ABC):
    """After a 101 the connection's remaining bytes, each way, are one more body."""

    def __init__(self, channel: Channel, parser: Parser, message: Message) -> None:
        self.sent = False  # all of our message
        self._channel, self._parser, self._message = channel, parser, message
        self._started = self._chunked = self._upgraded = False

    @property
    def ended(self) -> bool:
        return self._message.complete and not self._message.pieces

    def take(self) -> Chunk:
        if self._parser.error and not self._message.complete:
            raise self._malformed()
        pieces, self._message.pieces = self._message.pieces, []
        return Chunk(b"".join(pieces), self._message.complete, self._message.trailers)

    async def wait(self) -> None:
        message = self._message
        while not (message.pieces or message.complete):
            if self._parser.error:
                raise self._malformed()
            data = await self._channel.read()
            if not data:
                if not (self._upgraded or self._ends_with_connection()):
                    raise ConnectionResetError("the peer left in the middle of a body")
                message.complete = True
            elif self._upgraded:
                message.pieces.append(data)
            else:
                self._channel.unread(self._parser.feed(data))

    async def send(self, data: bytes, end: bool, trailers: Headers = ()) -> None:
        head = b"" if self._started else self._head(len(data) if end and not trailers else None)
        self._started, self.sent = True, end
        data = head + self._frame(data, end, trailers)
        if end and not self._upgraded and self._channel.post(data):
            return
        await self._channel.write(data)
        if end and self._upgraded:
            self._channel.finish()

    def _frame(self, data: bytes, end: bool, trailers: Headers) -> bytes:
        if not self._chunked:
            return data
        chunk = b"%x\r\n%s\r\n" % (len(data), data) if data else b""
        return chunk + b"0\r\n%s\r\n" % header_lines(trailers, ()) if end else chunk

    def _upgrade(self) -> None:
        self._message, self._upgraded, self.sent = Message(), True, False

    @abc.abstractmethod
    def _head(self, whole: int | None) -> bytes:
        """`whole` is the body's length, if all of it goes with the head."""

    def _malformed(self) -> Exception:
        return Malformed(self._parser.error)

    def _ends_with_connection(self) -> bool:
        return False
