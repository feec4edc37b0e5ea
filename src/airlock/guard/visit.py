"""One connection from the guest: where it was aimed, what it speaks, and so how it is carried."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Iterator
from ipaddress import ip_address

from airlock.library.policy import Reason, hosts
from airlock.protocol.events import Event, Kind, Verdict

from . import http1
from .broker import locate
from .broker.exchange import Exchange
from .broker.judge import split_authority
from .broker.origins import Origins
from .core import Guard
from .messages import Destination, GuestSide, Request
from .naming.names import INTERNAL_PLACE, SHARED_PLACE
from .net.channel import Channel
from .net.dial import describe
from .refusal import Refused, require
from .rules import Rules
from .tunnel.opening import MAX_OPENING, Opening, Speech, classify
from .tunnel.tunnel import SpeaksHttp, Tunnel, check_opening

# How long a silent client delays a server that speaks first, or its own refusal. Waiting it out dodges no check.
PATIENCE_SECONDS = 0.25
HTTP_PATIENCE_SECONDS = 0.75  # on port 80, where a late client should still get its 403
NAMELESS_SECONDS = 5
HANDSHAKE_SECONDS = 30

_PROTOCOLS = ("h2", "http/1.1")
_HTTP2_PREFACE = b"PRI * HTTP/"


class Visit:
    """Each entry point returns when the connection is over. Its caller resets it unless it was closed in good order."""

    def __init__(self, guard: Guard, guest: Channel) -> None:
        self._guard, self._guest = guard, guest
        self._host, self._port = "", 0
        self._tunnel: Tunnel | None = None

    async def redirected(self, address: str, port: int) -> None:
        """A connection that the guest made to `address`."""
        self._host, self._port = address, port
        with self._recording():
            names, aimed = self._guard.rules.names, ip_address(address)
            place = int(aimed) - int(names.network_address) if aimed in names else None
            if place == SHARED_PLACE:
                await self._carry_nameless()
                return
            if place is not None:
                if not (name := hosts.INTERNAL if place == INTERNAL_PLACE else self._guard.names.name(place)):
                    raise Refused(Reason.UNKNOWN_ADDRESS)
                self._host = name
            await self._carry()

    async def proxied(self) -> None:
        """A connection to the explicit proxy."""
        with self._recording():
            if (connect := await self._serve_http1(locate.by_url(self._guard))) is None:
                return
            try:
                self._guard.rules.tripwires.check_head(connect)
                self._host, port = split_authority(connect.target)
                self._port = port or 443
                self._guard.require_lease()
                require(self._guard.rules.guest.connect(self._host, self._port))
            except Refused as refusal:
                await self._say(refusal, Kind.CONNECT)
                return
            await self._guest.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await self._carry()

    async def brokered(self) -> None:
        """A connection from the agent loop on the host."""
        with self._recording():
            await self._serve_origin(locate.model(self._guard), outside=True)

    async def _carry(self) -> None:
        host, port = self._host, self._port
        opening = await self._listen(HTTP_PATIENCE_SECONDS if port == 80 else PATIENCE_SECONDS)
        if opening.partial and self._guard.rules.guest.connect(host, port).inspected:
            opening = await self._listen(None)
        try:
            if opening.speech is not Speech.HTTP:
                await self._carry_other(opening)
                return
        except SpeaksHttp:
            self._tunnel = None
        await self._serve_origin(locate.at(Destination(host, port, "http")))

    async def _carry_nameless(self) -> None:
        opening = await self._listen(NAMELESS_SECONDS)
        if opening.speech is Speech.HTTP:
            await self._serve_origin(locate.by_host(self._port))
        elif name := hosts.canonical_host(opening.server_name):
            self._host = name
            self._guard.rules.check_canaries(name)
            await self._carry_other(opening)
        else:
            raise Refused(Reason.NAMES_FULL, detail="Its name shares an address, so only TLS and HTTP can reach it.")

    async def _carry_other(self, opening: Opening) -> None:
        rules, to = self._guard.rules, Destination(self._host, self._port)
        self._guard.require_lease()
        route = rules.guest.connect(to.host, to.port)
        if not route.allowed:
            rules.check_canaries(opening.server_name)
            rules.tripwires.check(self._guest.peek())
        require(route)
        check_opening(rules, opening, to, route.inspected)
        if not route.inspected:
            self._tunnel = Tunnel(self._guard, self._guest, to, opening)
            await self._tunnel.run(route)
        elif opening.speech is not Speech.TLS:
            if self._guest.peek():
                raise Refused(Reason.NOT_TLS_OR_HTTP, route.rule)
        elif not route.decrypt:
            raise Refused(Reason.NOT_VISIBLE, route.rule)
        else:
            await self._decrypt()

    async def _decrypt(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._guard.flows[self._no_longer_decrypted] = task
        try:
            context = self._guard.rules.server_context(self._host, _PROTOCOLS)
            try:
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    await self._guest.start_tls(context)
            except OSError as error:
                raise Refused(Reason.CLIENT_TLS, detail=describe(error)) from None
            await self._serve_origin(locate.at(Destination(self._host, self._port, "https")))
        finally:
            del self._guard.flows[self._no_longer_decrypted]

    def _no_longer_decrypted(self, rules: Rules) -> bool:
        return not rules.guest.connect(self._host, self._port).decrypt

    async def _serve_origin(self, where: locate.Locate, outside: bool = False) -> None:
        if self._guest.tls is not None and self._guest.tls.alpn == "h2":
            await self._serve_http2(where, outside, _PROTOCOLS)
        elif self._guest.tls is None and self._guest.peek().startswith(_HTTP2_PREFACE):
            await self._serve_http2(where, outside, ("h2",))  # the guest knows that its origin speaks it
        elif await self._serve_http1(where, outside):
            await self._say(Refused(Reason.BAD_REQUEST, detail="CONNECT is for the proxy's port."), Kind.REQUEST)

    async def _serve_http1(self, where: locate.Locate, outside: bool = False) -> Request | None:
        """Returns a CONNECT, if one comes."""
        try:
            with contextlib.closing(Origins(self._guard.dialer, ("http/1.1",))) as origins:
                return await http1.serve(self._guest, functools.partial(self._handle, origins, where, outside))
        except Refused as refusal:
            await self._say(refusal, Kind.REQUEST)
            return None

    async def _serve_http2(self, where: locate.Locate, outside: bool, protocols: tuple[str, ...]) -> None:
        from . import http2  # large, and most sandboxes never need it

        with self._recording(), contextlib.closing(Origins(self._guard.dialer, protocols)) as origins:
            await http2.serve(self._guest, functools.partial(self._handle, origins, where, outside))
        await self._guest.linger()

    async def _handle(
        self, origins: Origins, where: locate.Locate, outside: bool, request: Request, guest: GuestSide
    ) -> None:
        try:
            to = where(request)
        except Refused as refusal:
            self._guard.refused(Event(Kind.REQUEST, Verdict.DENY, host=self._host, port=self._port), refusal)
            await refusal.answer(model=outside).send(guest)
        else:
            await Exchange(self._guard, origins, to, request, guest, outside).run()

    async def _listen(self, seconds: float | None) -> Opening:
        """What the guest has said when that is clear, or it has ended, or time is up. It all stays unread."""
        data, opening = b"", classify(b"")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                while opening.partial and len(data) <= MAX_OPENING and (more := await self._guest.read()):
                    data += more
                    opening = classify(data)
                    if limit.when() is None:
                        limit.reschedule(self._guest.loop.time() + HANDSHAKE_SECONDS)
        self._guest.unread(data)
        return opening

    async def _say(self, refusal: Refused, kind: Kind) -> None:
        self._guard.refused(Event(kind, Verdict.DENY, host=self._host, port=self._port), refusal)
        await http1.say(self._guest, refusal.answer(model=self._host == self._guard.rules.model_host))

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            address = self._tunnel.address if self._tunnel else ""
            kind = Kind.TRANSFER if self._tunnel and self._tunnel.began else Kind.CONNECT
            self._guard.refused(Event(kind, Verdict.DENY, host=self._host, port=self._port, address=address), refusal)
