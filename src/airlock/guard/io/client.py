"""One connection from the guest: reads its first bytes, asks how to carry it, and does so."""

import asyncio
import contextlib
import functools
from collections.abc import Iterator

from airlock.library.policy import Reason
from airlock.protocol.events import Event, Kind, Verdict

from ..checks import connection
from ..checks.connection import Decrypted, Handling, SpeaksHttp, Tunnel
from ..checks.pipeline import Pipeline
from ..checks.stage import Listener
from ..inspectors.first_bytes import MAX_FIRST_BYTES, FirstBytes, Protocol, classify
from ..messages import Destination, Request
from ..refusal import Refusal, require
from ..server import Guard
from . import http1, responses, tunnel
from .channel import Channel
from .dial import Dialer, describe
from .exchange import Carrier
from .origins import Origins
from .sides import GuestSide

# How long a silent client delays a server that speaks first, or its own refusal. Waiting it out dodges no check.
PATIENCE_SECONDS = 0.25
HTTP_PATIENCE_SECONDS = 0.75  # on port 80, where a late client should still get its 403
SHARED_PATIENCE_SECONDS = 5  # on the address that names share, where only the client can say which it means
HANDSHAKE_SECONDS = 30

_PROTOCOLS = ("h2", "http/1.1")
_HTTP2_PREFACE = b"PRI * HTTP/"


class ClientConnection:
    """Each entry point returns when the connection is over. Its caller resets it unless it was closed in good order."""

    def __init__(self, guard: Guard, dialer: Dialer, guest: Channel) -> None:
        self._guard, self._dialer, self._guest = guard, dialer, guest
        self._to = Destination("", 0)
        self._tunnel: Tunnel | None = None
        self._request: Pipeline | None = None

    @property
    def to(self) -> Destination:
        """As far as it is known by now. A connection that leads to no one host goes by its present request."""
        return self._to if self._to.host or self._request is None else self._request.to

    async def redirected(self, address: str, port: int) -> None:
        """A connection that the guest made to `address`."""
        self._to = Destination(address, port)
        with self._recording():
            if host := self._guard.names.host_at(address):
                self._to = Destination(host, port)
                await self._carry()
            elif (first := await self._first_bytes(SHARED_PATIENCE_SECONDS)).protocol is Protocol.HTTP:
                self._to = Destination("", port)
                await self._serve(Listener.SHARED, "http")
            else:
                self._to = Destination(connection.shared_host(first), port)
                await self._carry_other(first)

    async def proxied(self) -> None:
        """A connection to the explicit proxy."""
        with self._recording():
            if (connect := await self._serve_http1(Listener.PROXY, self._to)) is None:
                return
            try:
                self._to = connection.check_connect_request(self._guard.config, connect)
                self._guard.require_lease()
                require(self._guard.config.guest.connect(self._to.host, self._to.port))
            except Refusal as refusal:
                await self._refuse(refusal, Kind.CONNECT)
                return
            await self._guest.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await self._carry()

    async def brokered(self) -> None:
        """A connection from the agent loop on the host."""
        with self._recording():
            await self._serve(Listener.BROKER, "http")

    async def _carry(self) -> None:
        host, port, _ = self._to
        first = await self._first_bytes(HTTP_PATIENCE_SECONDS if port == 80 else PATIENCE_SECONDS)
        if first.partial and self._guard.config.guest.connect(host, port).inspected:
            first = await self._first_bytes(None)  # no server speaks first there
        try:
            if first.protocol is not Protocol.HTTP:
                await self._carry_other(first)
                return
        except SpeaksHttp as late:
            self._guest.unread(late.args[0])
            self._tunnel = None
        await self._serve(Listener.DIRECT, "http")

    async def _carry_other(self, first: FirstBytes) -> None:
        guard = self._guard
        guard.require_lease()
        handling = connection.choose(guard.config, self._to, first, self._guest.peek())
        if handling is Handling.TUNNEL:
            self._tunnel = Tunnel(guard.config, guard.counters, self._to, first)
            await tunnel.carry(guard, self._dialer, self._tunnel, self._guest)
        elif handling is Handling.DECRYPT:
            with guard.carrying(Decrypted(guard.config, guard.counters, self._to)):
                await self._start_tls()
                await self._serve(Listener.DIRECT, "https")

    async def _start_tls(self) -> None:
        if (issuer := self._guard.config.issuer) is None:
            raise Refusal(Reason.SECRET_MISSING, detail="Guard was given no CA for this sandbox.")
        context = issuer.context(self._to.host, _PROTOCOLS)
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await self._guest.start_tls(context)
        except OSError as error:
            raise Refusal(Reason.CLIENT_TLS, detail=describe(error)) from None

    async def _serve(self, listener: Listener, scheme: str) -> None:
        to = self._to._replace(scheme=scheme)
        if self._guest.tls is not None and self._guest.tls.alpn == "h2":
            await self._serve_http2(listener, to, _PROTOCOLS)
        elif self._guest.tls is None and self._guest.peek().startswith(_HTTP2_PREFACE):
            await self._serve_http2(listener, to, ("h2",))  # the guest knows that its origin speaks it
        elif await self._serve_http1(listener, to):
            await self._refuse(Refusal(Reason.BAD_REQUEST, detail="CONNECT is for the proxy's port."), Kind.REQUEST)

    async def _serve_http1(self, listener: Listener, to: Destination) -> Request | None:
        """Returns a CONNECT, if one comes."""
        try:
            with contextlib.closing(Origins(self._guard, self._dialer, ("http/1.1",))) as origins:
                return await http1.serve(self._guest, functools.partial(self._handle, origins, listener, to))
        except Refusal as refusal:
            await self._refuse(refusal, Kind.REQUEST)
            return None

    async def _serve_http2(self, listener: Listener, to: Destination, protocols: tuple[str, ...]) -> None:
        from . import http2  # large, and most sandboxes never need it

        with self._recording(), contextlib.closing(Origins(self._guard, self._dialer, protocols)) as origins:
            await http2.serve(self._guest, functools.partial(self._handle, origins, listener, to))
        await self._guest.linger()

    async def _handle(
        self, origins: Origins, listener: Listener, to: Destination, head: Request, guest: GuestSide
    ) -> None:
        guard = self._guard
        self._request = Pipeline(guard.config, guard.counters, listener, to, head)
        try:
            await Carrier(guard, origins, self._request, guest).run()
        finally:
            self._request = None

    async def _first_bytes(self, seconds: float | None) -> FirstBytes:
        """What the guest has said when that is clear, or it has ended, or time is up. It all stays unread."""
        data, first = b"", classify(b"")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                while first.partial and len(data) <= MAX_FIRST_BYTES and (more := await self._guest.read()):
                    data += more
                    first = classify(data)
                    if limit.when() is None:
                        limit.reschedule(self._guest.loop.time() + HANDSHAKE_SECONDS)
        self._guest.unread(data)
        return first

    async def _refuse(self, refusal: Refusal, kind: Kind) -> None:
        host, port, _ = self._to
        self._guard.refused(Event(kind, Verdict.DENY, host=host, port=port), refusal)
        await http1.say(self._guest, responses.of_refusal(refusal, model=host == self._guard.config.model_host))

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            (host, port, _), address = self._to, self._tunnel.address if self._tunnel else ""
            kind = Kind.TRANSFER if self._tunnel and self._tunnel.departed else Kind.CONNECT
            self._guard.refused(Event(kind, Verdict.DENY, host=host, port=port, address=address), refusal)
