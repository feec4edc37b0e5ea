"""One HTTP/2 connection and its streams, on either side of Guard.

A stream's window reopens only when its data is taken, so a slow reader slows the sender and memory stays flat.
"""

import asyncio
import contextlib
from typing import Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings
from hpack import Decoder, Encoder, HeaderTuple
from hyperframe.frame import Frame, GoAwayFrame

from ...messages import Chunk, Headers
from ..channel import READ_SIZE, Channel
from ..http1.origin import Stale
from ..http1.parser import MAX_HEAD, Malformed
from . import heads

MAX_STREAMS = 128
ORIGIN_WINDOW = 256 << 10
_GUEST_WINDOW = 65535  # With more, libcurl 7.88 corrupts an upload whenever its socket fills.
_CONNECTION_WINDOW = 1 << 30  # The streams' windows are the bound, so that a stalled stream stalls no other.
_MAX_UNSENT = 256 << 10


class Untaken(Stale):
    """The origin says that it did nothing with the request, so any request may be sent again."""


class _Protocol(H2Connection):
    MAX_CLOSED_STREAMS = 1024

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[events.Event]]:
        """h2 takes GOAWAY for the end, but the streams under way may finish (RFC 9113, 6.8), and servers rely on it."""
        event = events.ConnectionTerminated()
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]


class _TidyingDecoder(Decoder):
    """For an origin's header blocks. h2 judges a block as soon as it is decoded, and a fault ends every stream."""

    def decode(self, data: bytes, raw: bool = False) -> list[HeaderTuple]:
        return [HeaderTuple(*field) for field in heads.tidy(super().decode(data, raw))]


class _PlainEncoder(Encoder):
    """Huffman coding is optional, and in Python it takes longer than sending the few bytes that it saves."""

    def encode(self, headers: Any, huffman: bool = False) -> bytes:
        return super().encode(headers, huffman)


class Link:
    def __init__(self, channel: Channel, *, client: bool) -> None:
        self.channel = channel
        self.streams: dict[int, Stream] = {}
        self.protocol = _Protocol(H2Configuration(client_side=client))
        self.protocol.encoder = _PlainEncoder()
        if client:
            self.protocol.decoder = _TidyingDecoder()
        settings = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: ORIGIN_WINDOW if client else _GUEST_WINDOW,
            SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
            SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD,
        }
        self.protocol.local_settings = Settings(client, settings)
        self.protocol.initiate_connection()
        self.protocol.increment_flow_control_window(_CONNECTION_WINDOW)

    def flush(self) -> None:
        """A failure to send also reaches the reader, which ends every stream."""
        with contextlib.suppress(OSError):
            self.channel.send(self.protocol.data_to_send())

    def say_goodbye(self, code: ErrorCodes) -> None:
        self.protocol.close_connection(code)
        self.flush()

    async def receive(self) -> list[events.Event]:
        """What the peer said next. Raises OSError when it is gone."""
        self.flush()
        if len(self.channel.unsent) > _MAX_UNSENT:  # A peer that pings and never reads.
            await self.channel.write(b"")
        if not (data := await self.channel.read()):
            raise ConnectionResetError("the connection closed")
        try:
            return self.protocol.receive_data(data)
        except H2Error as error:  # Its text may quote a header.
            self.flush()
            raise Malformed(f"a breach of HTTP/2 ({type(error).__name__})") from None

    def deliver(self, event: events.Event) -> None:
        """Pass on an event that means the same on both sides."""
        match event:
            case events.RemoteSettingsChanged() | events.WindowUpdated(stream_id=0):
                for stream in self.streams.values():
                    stream.wake()
            case _ if addressed := self.streams.get(getattr(event, "stream_id", 0)):
                addressed.notice(event)
            case events.DataReceived():  # Nobody wants the rest of this body.
                self.protocol.acknowledge_received_data(event.flow_controlled_length, event.stream_id)


class Stream:
    """The part of a side that is the same toward the guest and toward an origin."""

    def __init__(self, link: Link, identifier: int) -> None:
        self.link, self.id = link, identifier
        self._trailers: Headers = ()
        self.sent = False  # Our body is complete.
        self.failure: OSError | None = None
        self._head: Headers | None = None
        self._body = bytearray()
        self._complete = False
        self._expected: int | None = None
        self._changed = asyncio.Event()

    @property
    def ended(self) -> bool:
        return self._complete and not self._body

    def take(self) -> Chunk:
        data = bytes(memoryview(self._body)[:ORIGIN_WINDOW])  # no more at once, as TLS keeps a buffer that large
        del self._body[:ORIGIN_WINDOW]
        if data:
            self.link.protocol.acknowledge_received_data(len(data), self.id)
            self.link.flush()
        return Chunk(data, True, self._trailers) if self.ended else Chunk(data)

    async def wait(self) -> None:
        while not (self._body or self._complete):
            await self._change()

    async def send(self, data: bytes, end: bool, trailers: Headers = ()) -> None:
        try:
            await self._send(data, end, trailers)
        except H2Error:
            # Whoever waits for an answer to what could not be sent must hear of it too.
            raise self.fail(ConnectionResetError("the stream is closed, or could not be opened")) from None
        self.sent = end

    def notice(self, event: events.Event) -> None:
        match event:
            case events.DataReceived():
                self._body += event.data
                self._expected = None if self._expected is None else self._expected - len(event.data)
                if padding := event.flow_controlled_length - len(event.data):
                    self.link.protocol.acknowledge_received_data(padding, self.id)
            case events.TrailersReceived():
                self._trailers = heads.trailers(event.headers)
            case events.StreamEnded() if self._expected:  # h2 checks this only when a DATA frame ends the stream.
                raise Malformed("a body that is shorter than its Content-Length")
            case events.StreamEnded():
                self._complete = True
            case events.StreamReset():
                self.fail(ConnectionResetError(f"the stream was reset with code {int(event.error_code)}"))
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    def fail(self, error: OSError) -> OSError:
        """The first failure is the one that counts."""
        self.failure = self.failure or error
        self.wake()
        return self.failure

    def release(self, reset: ErrorCodes | None) -> None:
        if self.link.streams.get(self.id) is self:  # The id of a stream that never opened goes to the next.
            del self.link.streams[self.id]
            while self._body:
                self.take()
            if reset is not None:
                with contextlib.suppress(H2Error):  # It has ended already.
                    self.link.protocol.reset_stream(self.id, reset)
                self.link.flush()

    async def _change(self) -> None:
        if self.failure:
            raise self.failure
        self._changed.clear()
        await self._changed.wait()

    async def _send(self, data: bytes, end: bool, trailers: Headers) -> None:
        protocol, closes = self.link.protocol, end and not trailers
        if self.failure:
            raise self.failure
        if self._head is not None:
            # gRPC reads a status from the head only when the head is all there is.
            head, self._head = self._head, None
            protocol.send_headers(self.id, head, end_stream=closes and not data)
        elif closes and not data:
            protocol.end_stream(self.id)
        rest = memoryview(data)
        while rest:
            room = await self._room()
            while rest and room:
                size = min(room, protocol.max_outbound_frame_size)
                protocol.send_data(self.id, bytes(rest[:size]), end_stream=closes and size >= len(rest))
                rest, room = rest[size:], room - size
            self.link.flush()
        if end and trailers:
            protocol.send_headers(self.id, trailers, end_stream=True)
        self.link.flush()

    async def _room(self) -> int:
        """Wait for both the socket and the peer's window, and say how much one write may carry."""
        protocol, channel = self.link.protocol, self.link.channel
        while True:
            if self.failure:
                raise self.failure
            if channel.unsent:
                self.link.flush()
                await channel.write(b"")
            elif (window := protocol.local_flow_control_window(self.id)) > 0:
                return min(window, READ_SIZE)
            else:
                self.link.flush()
                await self._change()
