"""Guard as an HTTP/2 client: exchanges share a connection, up to the origin's limit on streams."""

from __future__ import annotations

import asyncio
import contextlib

from h2 import events
from h2.errors import ErrorCodes
from h2.exceptions import H2Error

from ...messages import Destination, Headers, Request, Response
from ..channel import Channel
from ..sides import OriginSide
from . import heads
from .link import MAX_STREAMS, ORIGIN_WINDOW, Link, Stream, Untaken

_LAST_STREAM = 1 << 30  # Well short of the last id there is.
# An origin sends one window in each round trip, which holds a clone from 30 ms away to 8 MB/s. A wider one is memory
# that a slow reader can fill, so only a few downloads in all of Guard have it at once.
WIDE_WINDOW, MAX_WIDE = 2 << 20, 8
_wide: set[_Origin] = set()


class Connection:
    def __init__(self, channel: Channel, destination: Destination) -> None:
        self.link, self.scheme = Link(channel, client=True), destination.scheme
        self._exchanges: set[_Origin] = set()
        self._limit = 1  # Until the origin has named its own.
        self._leaving = False
        self._reader = asyncio.create_task(self._read())

    @property
    def available(self) -> bool:
        spent = self._leaving or self.link.protocol.highest_outbound_stream_id > _LAST_STREAM
        return not spent and len(self._exchanges) < self._limit

    @property
    def idle(self) -> bool:
        return not self._exchanges

    def begin(self) -> OriginSide:
        self._exchanges.add(exchange := _Origin(self))
        return exchange

    def close(self) -> None:
        self._reader.cancel()
        if self.idle:
            self.link.say_goodbye(ErrorCodes.NO_ERROR)
            self.link.channel.close()
        self._end(ConnectionResetError("the connection was closed"))

    def forget(self, exchange: _Origin) -> None:
        self._exchanges.discard(exchange)
        if self._leaving and self.idle:
            self.close()

    async def _read(self) -> None:
        try:
            while True:
                for event in await self.link.receive():
                    self._notice(event)
        except OSError as error:
            self._end(error)

    def _notice(self, event: events.Event) -> None:
        self.link.deliver(event)
        if isinstance(event, events.RemoteSettingsChanged):
            self._limit = min(self.link.protocol.remote_settings.max_concurrent_streams, MAX_STREAMS)
        elif isinstance(event, events.ConnectionTerminated):
            self._leaving = True
            for exchange in self._exchanges:
                if not 0 < exchange.id <= (event.last_stream_id or 0):
                    exchange.fail(Untaken("the origin is closing the connection, and did not take the request"))
            if self.idle:
                self.close()

    def _end(self, error: OSError) -> None:
        self._leaving = True
        self.link.channel.reset()
        for exchange in self._exchanges:
            exchange.fail(error)


class _Origin(Stream):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.link, 0)
        self._connection = connection
        self._bodiless = False
        self._response: Response | None = None
        self._received = 0

    def request(self, head: Request) -> None:
        self._head, self._bodiless = heads.of_request(head, self._connection.scheme), head.method == "HEAD"

    async def send(self, data: bytes, end: bool, trailers: Headers = ()) -> None:
        if not self.id and not self.failure:  # Ids must rise in the order in which heads go out.
            self.id = self.link.protocol.get_next_available_stream_id()
            self.link.streams[self.id] = self
        try:
            await super().send(data, end, trailers)
        except OSError:
            # An origin that has answered in full may stop the request with a reset; its answer stands.
            if not self._complete:
                raise

    async def response(self) -> Response:
        while self._response is None:
            await self._change()
        return self._response

    async def wait(self) -> None:
        keeps_up = self._received >= ORIGIN_WINDOW and not (self._body or self._complete or self.failure)
        if keeps_up and self not in _wide and len(_wide) < MAX_WIDE:
            _wide.add(self)
            with contextlib.suppress(H2Error):  # The stream is gone, as the wait will say.
                self.link.protocol.increment_flow_control_window(WIDE_WINDOW - ORIGIN_WINDOW, self.id)
            self.link.flush()
        await super().wait()

    def notice(self, event: events.Event) -> None:
        if isinstance(event, events.DataReceived):
            self._received += len(event.data)
        elif isinstance(event, events.ResponseReceived):
            self._response = response = heads.response(event.headers)
            self._expected = None if self._bodiless or response.status in (204, 304) else response.length
        elif isinstance(event, events.StreamReset) and event.error_code == ErrorCodes.REFUSED_STREAM:
            self.fail(Untaken("the origin did not take the request"))
        super().notice(event)

    def close(self) -> None:
        _wide.discard(self)
        self.release(None if self.sent and self._complete else ErrorCodes.CANCEL)
        self._connection.forget(self)
