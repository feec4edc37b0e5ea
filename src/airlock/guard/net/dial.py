"""The only place where Guard connects to anything. It dials the very addresses that the Decider has passed."""

from __future__ import annotations

import asyncio
import functools
import itertools
import ssl
from collections.abc import Sequence
from dataclasses import dataclass

from airlock.library.policy import Decider, Decision, Reason, hosts

from .. import http1
from ..messages import Destination
from ..refusal import Refused, require
from ..rules import Rules
from .channel import Channel, Poller
from .lookup import Lookups

CONNECT_SECONDS = 20
STAGGER_SECONDS = 0.25  # before the next address is tried as well (RFC 8305)
MAX_ADDRESSES = 8


@dataclass(frozen=True)
class Line:
    channel: Channel
    address: str = ""  # empty through a proxy, which resolves the name itself


class Dialer:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._lookups = Lookups()

    async def connect(self, rules: Rules, decider: Decider, to: Destination, route: Decision) -> Line:
        """A plain connection that ends at `to`, which `route` allows."""
        if route.service:
            return await self._race([route.service.address], route.service.port)
        if route.proxied:
            return Line(await self._through_proxy(rules, to))
        servers = rules.revision.dns_servers
        found = await self._lookups.addresses(to.host, servers)
        try:
            return await self._race(_passed(decider, to, found), to.port)
        except Refused:
            fresh = await self._lookups.addresses(to.host, servers, again=True)
            if set(fresh) == set(found):
                raise
        return await self._race(_passed(decider, to, fresh), to.port)

    async def proxy(self, rules: Rules) -> Channel:
        """The boundary's own proxy, which the boundary does not restrict."""
        proxy = rules.revision.boundary.upstream_proxy
        assert proxy is not None
        if proxy.credential and not rules.proxy_token:
            raise Refused(Reason.SECRET_MISSING, "upstream_proxy", detail=f"The operator must set {proxy.credential}.")
        return (await self._race(await self._lookups.addresses(proxy.host, ()), proxy.port)).channel

    async def _through_proxy(self, rules: Rules, to: Destination) -> Channel:
        channel = await self.proxy(rules)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                status = await http1.request_tunnel(channel, hosts.destination(to.host, to.port), proxy_header(rules))
            if status // 100 != 2:
                raise OSError(f"it answered CONNECT with {status}")
        except BaseException as error:
            channel.reset()
            if isinstance(error, OSError):
                raise Refused(Reason.UPSTREAM_UNREACHABLE, "upstream_proxy", detail=describe(error)) from None
            raise
        return channel

    async def _race(self, addresses: Sequence[str], port: int) -> Line:
        """The first address to answer. Each attempt starts when the one before has failed, or has had its moment."""
        waiting = list(addresses)
        attempts: dict[asyncio.Task[Channel], str] = {}
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if len(waiting) == 1:
                    return Line(await Channel.connect(self._poller, waiting[0], port), waiting[0])
                while True:
                    if waiting:
                        address = waiting.pop(0)
                        attempts[asyncio.create_task(Channel.connect(self._poller, address, port))] = address
                    patience = STAGGER_SECONDS if waiting else None
                    done, _ = await asyncio.wait(attempts, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                    for attempt in done:
                        address = attempts.pop(attempt)
                        if attempt.exception() is None or not (waiting or attempts):
                            return Line(attempt.result(), address)
        except OSError as error:
            raise Refused(Reason.UPSTREAM_UNREACHABLE, detail=describe(error), address=addresses[0]) from None
        finally:
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(_discard)


async def secure(line: Line, rules: Rules, host: str, protocols: tuple[str, ...]) -> None:
    """Start TLS and verify the certificate, or end the line."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await line.channel.start_tls(_client_context(rules.revision.boundary.ca_bundle, protocols), host)
    except BaseException as error:
        line.channel.reset()
        if isinstance(error, OSError):
            raise Refused(Reason.UPSTREAM_TLS, detail=describe(error), address=line.address) from None
        raise


def proxy_header(rules: Rules) -> bytes:
    return b"Proxy-Authorization: Basic %s\r\n" % rules.proxy_token if rules.proxy_token else b""


def describe(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{error.verify_message}; an internal CA belongs in the boundary's ca_bundle"
    if isinstance(error, ssl.SSLError):
        return str(error.reason)
    return error.strerror or str(error) or "timed out"


@functools.lru_cache(4)
def _client_context(bundle: str, protocols: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.options |= ssl.OP_NO_RENEGOTIATION
    # From the folder, which OpenSSL reads as needed: the whole bundle would take megabytes in every Guard.
    context.load_verify_locations(capath=ssl.get_default_verify_paths().openssl_capath)
    if bundle:
        context.load_verify_locations(cadata=bundle)
    context.set_alpn_protocols(protocols)
    return context


def _passed(decider: Decider, to: Destination, found: Sequence[str]) -> list[str]:
    """The addresses that may be dialled, with IPv4 and IPv6 taking turns. Refused if there are none."""
    decisions = {address: decider.dial(to.host, to.port, address) for address in found}
    passed = [address for address, decision in decisions.items() if decision.allowed]
    if not passed:
        require(decisions[found[0]], found[0])
    first = [address for address in passed if (":" in address) == (":" in passed[0])]
    turns = itertools.zip_longest(first, [address for address in passed if address not in first])
    return [address for turn in turns for address in turn if address][:MAX_ADDRESSES]


def _discard(attempt: asyncio.Task[Channel]) -> None:
    if not attempt.cancelled() and attempt.exception() is None:
        attempt.result().reset()
