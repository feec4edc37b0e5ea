"""The origin connections of one guest connection.

None is shared with another, or used again under a later config. An idle one is closed when the config changes, since
its parser and its HTTP/2 header table still hold the key that it carried.
"""

import asyncio
from dataclasses import dataclass

from airlock.library.policy import hosts

from ..checks.stage import Exchange
from ..messages import Destination
from ..server import Guard
from . import dial, http1
from .channel import Channel
from .sides import OriginConnection, OriginSide

MAX_IDLE = 4


@dataclass(frozen=True)
class _Kept:
    connection: OriginConnection
    destination: Destination
    address: str
    generation: int  # of the config under which it was dialled


class Origins:
    def __init__(self, guard: Guard, dialer: dial.Dialer, protocols: tuple[str, ...]) -> None:
        """`protocols` are offered to origins by ALPN. Without TLS the first is spoken."""
        self._guard, self._dialer, self._protocols = guard, dialer, protocols
        self._kept: list[_Kept] = []
        self._dialling = asyncio.Lock()
        self._generation = 0
        guard.on_configure.add(self._reconfigured)

    async def begin(self, exchange: Exchange) -> tuple[OriginSide, str]:
        """The origin's side of a new exchange, and its address."""
        kept = None if exchange.request.websocket else self._free(exchange)
        if kept is None and "h2" in self._protocols:
            async with self._dialling:  # the connection that another stream is making may serve this one too
                kept = self._free(exchange)
                if kept is None and "h2" in self._protocols:
                    kept = await self._connect(exchange)
        kept = kept or await self._connect(exchange)
        return kept.connection.begin(), kept.address

    def end(self, origin: OriginSide) -> None:
        origin.close()
        if len(self._kept) > 1 or self._kept[0].generation != self._generation:
            self._close_spare()

    def apart(self) -> "Origins":
        return Origins(self._guard, self._dialer, ("http/1.1",))

    def close(self) -> None:
        self._guard.on_configure.discard(self._reconfigured)
        for kept in self._kept:
            kept.connection.close()

    def _reconfigured(self) -> None:
        self._generation += 1
        self._close_spare()

    def _close_spare(self) -> None:
        idle = [kept for kept in self._kept if kept.connection.idle]
        usable = [kept for kept in idle if self._usable(kept)][-MAX_IDLE:]
        for kept in idle:
            if kept not in usable:
                self._kept.remove(kept)
                kept.connection.close()

    def _usable(self, kept: _Kept) -> bool:
        return kept.generation == self._generation and kept.connection.available

    def _free(self, exchange: Exchange) -> _Kept | None:
        for kept in self._kept:
            if kept.destination == exchange.to and self._usable(kept):
                return kept
        return None

    async def _connect(self, exchange: Exchange) -> _Kept:
        connection: OriginConnection
        to, route, generation, address = exchange.to, exchange.decision, self._generation, ""
        if route.proxied and to.scheme == "http" and not exchange.request.websocket and "h2" not in self._protocols:
            # Proxies refuse CONNECT to port 80, and take plain requests with their whole URL instead.
            channel, login = await self._dialer.proxy(exchange)
            connection = http1.Connection(channel, f"http://{hosts.destination(to.host, to.port)}", login)
        else:
            upstream = await self._dialer.connect(exchange, route)
            if to.scheme == "https":
                await dial.secure(upstream, exchange, self._protocols)
            connection, address = self._speak(upstream.channel, to), upstream.address
        self._kept.append(kept := _Kept(connection, to, address, generation))
        return kept

    def _speak(self, channel: Channel, to: Destination) -> OriginConnection:
        if (channel.tls.alpn if channel.tls else self._protocols[0]) == "h2":
            from . import http2

            return http2.Connection(channel, to)
        self._protocols = ("http/1.1",)  # so that later streams dial side by side
        return http1.Connection(channel)
