"""The origin connections of one guest connection. None is shared with another, or outlives the rules that made it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from airlock.library.policy import Decider, Decision, hosts

from .. import http1
from ..messages import Destination, OriginConnection, OriginSide
from ..net import dial
from ..rules import Rules

MAX_IDLE = 4


@dataclass(frozen=True)
class _Kept:
    connection: OriginConnection
    destination: Destination
    address: str
    rules: Rules


class Origins:
    def __init__(self, dialer: dial.Dialer, protocols: tuple[str, ...]) -> None:
        """`protocols` are offered to origins by ALPN. Without TLS the first is spoken."""
        self._dialer, self._protocols = dialer, protocols
        self._kept: list[_Kept] = []
        self._dialling = asyncio.Lock()

    async def begin(
        self, rules: Rules, decider: Decider, to: Destination, route: Decision, websocket: bool
    ) -> tuple[OriginSide, str]:
        """The origin's side of a new exchange, and its address."""
        kept = None if websocket else self._free(rules, to)
        if kept is None and "h2" in self._protocols:
            async with self._dialling:  # the connection that another stream is making may serve this one too
                kept = self._free(rules, to)
                if kept is None and "h2" in self._protocols:
                    kept = await self._connect(rules, decider, to, route, websocket)
        kept = kept or await self._connect(rules, decider, to, route, websocket)
        return kept.connection.begin(), kept.address

    def end(self, origin: OriginSide) -> None:
        origin.close()
        if len(self._kept) > 1:
            idle = [kept for kept in self._kept if kept.connection.idle]
            usable = [kept for kept in idle if kept.connection.available][-MAX_IDLE:]
            for kept in idle:
                if kept not in usable:
                    self._kept.remove(kept)
                    kept.connection.close()

    def close(self) -> None:
        for kept in self._kept:
            kept.connection.close()

    def _free(self, rules: Rules, to: Destination) -> _Kept | None:
        for kept in self._kept:
            if kept.rules is rules and kept.destination == to and kept.connection.available:
                return kept
        return None

    async def _connect(
        self, rules: Rules, decider: Decider, to: Destination, route: Decision, websocket: bool
    ) -> _Kept:
        connection: OriginConnection
        if route.proxied and to.scheme == "http" and not websocket and "h2" not in self._protocols:
            # Proxies refuse CONNECT to port 80, and take plain requests with their whole URL instead.
            line = dial.Line(await self._dialer.proxy(rules))
            prefix = f"http://{hosts.destination(to.host, to.port)}"
            connection = http1.Connection(line.channel, prefix, dial.proxy_header(rules))
        else:
            line = await self._dialer.connect(rules, decider, to, route)
            if to.scheme == "https":
                await dial.secure(line, rules, to.host, self._protocols)
            connection = self._speak(line, to)
        self._kept.append(kept := _Kept(connection, to, line.address, rules))
        return kept

    def _speak(self, line: dial.Line, to: Destination) -> OriginConnection:
        if (line.channel.tls.alpn if line.channel.tls else self._protocols[0]) == "h2":
            from .. import http2

            return http2.Connection(line.channel, to)
        self._protocols = ("http/1.1",)  # so that later streams dial side by side
        return http1.Connection(line.channel)
