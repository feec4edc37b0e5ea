"""Carries a grant that changes the agent's login.

A refresh token works once, so the provider's answer is the only copy of the next. Hence the Guards that share a login
take turns; a request that has left is heard out, whatever becomes of the guest or the lease; and the guest hears
nothing until the answer is on disk.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

from airlock.library.policy import Reason
from airlock.protocol.login import Login

from ..checks.pipeline import Pipeline
from ..messages import Chunk, Headers, Response
from ..refusal import Refusal
from ..server import Guard
from .sides import GuestSide

TURN_SECONDS, ANSWER_SECONDS = 90, 60
_MAX_ANSWER = 2 << 20
_RETRY_SECONDS = 0.5

Carry = Callable[[GuestSide], Coroutine[Any, Any, None]]


class _Recording:
    """In the guest's place, for a request that has all arrived."""

    ended = True

    def __init__(self) -> None:
        self.head, self.body = Response(0, (), None), b""

    def take(self) -> Chunk:
        return Chunk(b"", end=True)

    async def wait(self) -> None:
        pass

    def respond(self, head: Response) -> None:
        self.head = head

    async def send(self, data: bytes, end: bool, trailers: Headers = ()) -> None:
        self.body += data
        if len(self.body) > _MAX_ANSWER:
            raise Refusal(Reason.UNREADABLE_RESPONSE, detail="It is too long for an answer to a grant.")


async def carry(guard: Guard, pipeline: Pipeline, work: Carry) -> tuple[Response, bytes]:
    """The response, for the guest."""
    issued, recording = guard.counters.issued, _Recording()
    try:
        async with asyncio.timeout(TURN_SECONDS) as limit, guard.login.locked():
            limit.reschedule(None)
            guard.login.load(issued, pipeline.config.login)
            if issued.login:  # a full disk must show before the token is spent
                await _to_the_end(guard.login.store(issued.login))
            try:
                await _to_the_end(asyncio.wait_for(work(recording), ANSWER_SECONDS), lambda: not pipeline.departed)
            finally:
                if pipeline.login:
                    await _to_the_end(_store_when_possible(guard, pipeline.login))
    except TimeoutError:
        raise Refusal(Reason.UPSTREAM_FAILED, detail="The login was not renewed in time.") from None
    return recording.head, recording.body


async def _store_when_possible(guard: Guard, login: Login) -> None:
    """The disk may have filled since the request left. The lock is kept meanwhile, for the stored token is spent."""
    while True:
        with contextlib.suppress(Refusal):
            return await guard.login.store(login)
        await asyncio.sleep(_RETRY_SECONDS)


async def _to_the_end(work: Coroutine[Any, Any, None], may_stop: Callable[[], bool] = lambda: False) -> None:
    """A cancellation waits for `work`, unless that may stop."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        if may_stop():
            task.cancel()
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        raise
