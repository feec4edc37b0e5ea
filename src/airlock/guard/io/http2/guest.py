"""Guard as an HTTP/2 server: one task a stream."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable

from h2 import events
from h2.errors import ErrorCodes
from h2.exceptions import H2Error

from airlock.library.policy import Reason

from ...messages import Headers, Request, Response, header
from ...refusal import Refusal
from ..channel import Channel
from ..http1.parser import Malformed
from ..sides import GuestSide
from . import heads
from .link import MAX_STREAMS, Link, Stream, Untaken

Handler = Callable[[Request, GuestSide], Awaitable[None]]

# A reset frees its stream's place at once, so only this bounds the work that a guest can start and abandon.
MAX_RESETS, RESET_SECONDS = 4 * MAX_STREAMS, 10


async def serve(channel: Channel, handle: Handler) -> None:
    """Serve until the connection ends. If the guest breaks the protocol it is told so, and a Refusal is raised."""
    server = _Server(channel, handle)
    try:
        while True:
            for event in await server.link.receive():
                server.notice(event)
    except Malformed as error:
        server.link.say_goodbye(ErrorCodes.ENHANCE_YOUR_CALM if server.flooded else ErrorCodes.PROTOCOL_ERROR)
        raise Refusal(Reason.BAD_REQUEST, detail=str(error)) from None
    except OSError:
        return
    finally:
        for task in server.tasks.values():
            task.cancel()


class _Server:
    def __init__(self, channel: Channel, handle: Handler) -> None:
        self.link = Link(channel, client=False)
        self.tasks: dict[int, asyncio.Task[None]] = {}
        self._handle = handle
        self._resets: deque[float] = deque(maxlen=MAX_RESETS)

    @property
    def flooded(self) -> bool:
        return len(self._resets) == MAX_RESETS and self._resets[-1] - self._resets[0] < RESET_SECONDS

    def notice(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            self._start(event)
            return
        self.link.deliver(event)
        if isinstance(event, events.StreamReset) and (task := self.tasks.get(event.stream_id)):
            task.cancel()
            self._resets.append(self.link.channel.loop.time())
            if self.flooded:
                raise Malformed(f"{MAX_RESETS} streams were reset within {RESET_SECONDS} seconds")

    def _start(self, event: events.RequestReceived) -> None:
        request = heads.request(event.headers)
        guest = _Guest(self.link, event.stream_id, request, expects=bool(header(tuple(event.headers), b"expect")))
        self.link.streams[guest.id] = guest
        self.tasks[guest.id] = task = asyncio.create_task(self._exchange(request, guest))
        # A callback, since a task that is cancelled before its first step runs none of its code.
        task.add_done_callback(lambda _: self._finish(guest))

    async def _exchange(self, request: Request, guest: _Guest) -> None:
        try:
            await self._handle(request, guest)
        except OSError as error:
            guest.release(ErrorCodes.REFUSED_STREAM if isinstance(error, Untaken) else ErrorCodes.INTERNAL_ERROR)

    def _finish(self, guest: _Guest) -> None:
        """A complete answer needs no reset, and git reads none until it has sent all of its pack."""
        del self.tasks[guest.id]
        guest.release(None if guest.sent else ErrorCodes.INTERNAL_ERROR)


class _Guest(Stream):
    def __init__(self, link: Link, identifier: int, request: Request, expects: bool) -> None:
        super().__init__(link, identifier)
        self._expected = request.length
        self._expects = expects
        self._bodiless = request.method == "HEAD"

    def respond(self, head: Response) -> None:
        self._head, self._expects = heads.of_response(head), False
        self._bodiless |= head.status in (204, 304)

    async def wait(self) -> None:
        if self._expects:
            self._expects = False
            with contextlib.suppress(H2Error):  # The stream is gone, as the wait will say.
                self.link.protocol.send_headers(self.id, [(b":status", b"100")])
            self.link.flush()
        await super().wait()

    async def send(self, data: bytes, end: bool, trailers: Headers = ()) -> None:
        await super().send(b"" if self._bodiless else data, end, trailers)
