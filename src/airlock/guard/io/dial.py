"""The only place where Guard connects to anything. It dials the very addresses that the checks have passed."""

import asyncio
import functools
import itertools
import ssl
from collections.abc import Sequence
from typing import NamedTuple

from airlock.library.policy import Decision, Reason, hosts

from ..checks.connection import check_addresses
from ..counters import Share
from ..flow import Flow
from ..refusal import Refusal
from . import http1
from .channel import Channel, Poller
from .lookup import Lookups
from .pump import Pipe

CONNECT_SECONDS = 20
STAGGER_SECONDS = 0.25  # before the next address is tried as well (RFC 8305)
MAX_ADDRESSES = 8


class Upstream(NamedTuple):
    channel: Channel
    address: str = ""  # empty through a proxy, which resolves the name itself


class Dialer:
    def __init__(self, poller: Poller) -> None:
        self.pipe = Pipe()
        self._poller = poller
        self._model_lookups, self._other_lookups = Lookups(), Lookups()  # so that slow names never delay the model's

    async def connect(self, flow: Flow, route: Decision) -> Upstream:
        """A plain connection to the flow's destination, which `route` allows."""
        if route.service:
            return await self._race([route.service.address], route.service.port)
        if route.proxied:
            return Upstream(await self._through_proxy(flow))
        (host, port, _), servers = flow.to, flow.config.revision.dns_servers
        found = await self._lookups(flow).addresses(host, servers)
        try:
            return await self._race(_in_turn(check_addresses(flow, found)), port)
        except Refusal:
            fresh = await self._lookups(flow).addresses(host, servers, again=True)
            if set(fresh) == set(found):
                raise
        return await self._race(_in_turn(check_addresses(flow, fresh)), port)

    async def proxy(self, flow: Flow) -> tuple[Channel, bytes]:
        """The boundary's own proxy, which the boundary does not restrict, and the header that it wants."""
        proxy, token = flow.config.revision.boundary.upstream_proxy, flow.config.proxy_token
        assert proxy is not None
        if proxy.credential and not token:
            raise Refusal(Reason.SECRET_MISSING, "upstream_proxy", detail=f"The operator must set {proxy.credential}.")
        upstream = await self._race(await self._lookups(flow).addresses(proxy.host, ()), proxy.port)
        return upstream.channel, b"Proxy-Authorization: Basic %s\r\n" % token if token else b""

    def _lookups(self, flow: Flow) -> Lookups:
        return self._model_lookups if flow.config.share(flow.to.host) is Share.MODEL else self._other_lookups

    async def _through_proxy(self, flow: Flow) -> Channel:
        channel, login = await self.proxy(flow)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                status = await http1.request_tunnel(channel, hosts.destination(flow.to.host, flow.to.port), login)
            if status // 100 != 2:
                raise OSError(f"it answered CONNECT with {status}")
        except BaseException as error:
            channel.reset()
            if isinstance(error, OSError):
                raise Refusal(Reason.UPSTREAM_UNREACHABLE, "upstream_proxy", detail=describe(error)) from None
            raise
        return channel

    async def _race(self, addresses: Sequence[str], port: int) -> Upstream:
        """The first address to answer. Each attempt starts when the one before has failed, or has had its moment."""
        waiting = list(addresses)
        attempts: dict[asyncio.Task[Channel], str] = {}
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if len(waiting) == 1:
                    return Upstream(await Channel.connect(self._poller, waiting[0], port), waiting[0])
                while True:
                    if waiting:
                        address = waiting.pop(0)
                        attempts[asyncio.create_task(Channel.connect(self._poller, address, port))] = address
                    patience = STAGGER_SECONDS if waiting else None
                    done, _ = await asyncio.wait(attempts, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                    for attempt in done:
                        address = attempts.pop(attempt)
                        if attempt.exception() is None or not (waiting or attempts):
                            return Upstream(attempt.result(), address)
        except OSError as error:
            raise Refusal(Reason.UPSTREAM_UNREACHABLE, detail=describe(error), address=addresses[0]) from None
        finally:
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(_discard)


async def secure(upstream: Upstream, flow: Flow, protocols: tuple[str, ...]) -> None:
    """Start TLS and verify the certificate, or end the connection."""
    try:
        context = _client_context(flow.config.revision.boundary.ca_bundle, protocols)
        async with asyncio.timeout(CONNECT_SECONDS):
            await upstream.channel.start_tls(context, flow.to.host)
    except BaseException as error:
        upstream.channel.reset()
        if isinstance(error, OSError):
            raise Refusal(Reason.UPSTREAM_TLS, detail=describe(error), address=upstream.address) from None
        raise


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


def _in_turn(passed: Sequence[str]) -> list[str]:
    """With IPv4 and IPv6 taking turns."""
    first = [address for address in passed if (":" in address) == (":" in passed[0])]
    turns = itertools.zip_longest(first, [address for address in passed if address not in first])
    return [address for turn in turns for address in turn if address][:MAX_ADDRESSES]


def _discard(attempt: asyncio.Task[Channel]) -> None:
    if not attempt.cancelled() and attempt.exception() is None:
        attempt.result().reset()
