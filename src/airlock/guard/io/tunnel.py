"""Carries a connection unread, once its first bytes have been checked."""

import asyncio

from airlock.protocol.events import Event, Kind, Verdict

from ..checks.connection import Tunnel
from ..server import Guard
from .channel import Channel
from .dial import Dialer
from .pump import Pipe, Pump


async def carry(guard: Guard, dialer: Dialer, tunnel: Tunnel, guest: Channel) -> None:
    with guard.carrying(tunnel):
        (host, port, _), quota = tunnel.to, tunnel.quota
        quota.admit(tunnel.config.share(host))
        route = tunnel.decider.connect(host, port)
        origin, address = await dialer.connect(tunnel, route)
        try:
            tunnel.depart(address)
            guard.reporter.record(
                Event(Kind.CONNECT, Verdict.ALLOW, route.reason, host, port, address, rule=route.rule)
            )
            tunnel.departed = True
            await _pump(dialer.pipe, tunnel, guest, origin)
            origin.close()
            guest.close()
        finally:
            origin.reset()


async def _pump(pipe: Pipe, tunnel: Tunnel, guest: Channel, origin: Channel) -> None:
    """Until both directions have ended, or either fails."""
    outcome: asyncio.Future[Exception | None] = guest.loop.create_future()
    directions = 2

    def check(data: bytes) -> bytes:
        data = tunnel.check(data)
        if not tunnel.needs_checks:
            up.check = None
        return data

    def done(error: Exception | None) -> None:
        nonlocal directions
        directions -= 1
        if (error or not directions) and not outcome.done():
            outcome.set_result(error)

    up = Pump(pipe, guest, origin, tunnel.quota.count_out, check, done)
    down = Pump(pipe, origin, guest, tunnel.quota.count_in, None, done)
    try:
        if error := await outcome:
            raise error
    finally:
        up.stop()
        down.stop()
