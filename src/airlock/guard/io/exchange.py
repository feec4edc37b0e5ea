"""Carries one HTTP request and its response through the pipeline, streaming both ways, in any version of HTTP."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from airlock.library.policy import Reason, hosts, model_apis
from airlock.protocol.events import Event, Kind, Verdict

from ..checks.pipeline import Pipeline
from ..checks.stage import Listener
from ..messages import UPGRADED, Chunk
from ..refusal import Refusal
from ..server import Guard
from . import http1, internal, renewal, responses
from .dial import describe
from .origins import Origins
from .sides import GuestSide, OriginSide

_SURE_TO_FIT = 16384  # in the socket's buffer, so that nobody need read the response while it is sent
_MAX_PATH = 512
_SLICE = 128 * 1024


class Carrier:
    """`run` raises OSError only when the guest's own stream has failed, or as Stale."""

    _origin: OriginSide

    def __init__(self, guard: Guard, origins: Origins, pipeline: Pipeline, guest: GuestSide) -> None:
        self._guard, self._origins, self._pipeline, self._guest = guard, origins, pipeline, guest
        self._responding = False

    async def run(self) -> None:
        pipeline, response = self._pipeline, None
        try:
            with self._guard.carrying(pipeline):
                self._check_head()
                if pipeline.to.host == hosts.INTERNAL:
                    await internal.serve(self._guard, pipeline.request, self._guest, self._checked)
                else:
                    first = await self._checked()
                    await (self._renew(first) if pipeline.changes_login else self._carry(first))
        except Refusal as refusal:
            self._record(refusal)
            host = pipeline.to.host
            model = pipeline.outside or host == pipeline.config.model_host or model_apis.is_provider(host)
            response = responses.of_refusal(refusal, model, pipeline.request)
        except http1.Stale as error:
            # A client tries again when it is turned away as the origin turned Guard away, but not after a 502.
            self._record(Refusal(Reason.UPSTREAM_FAILED, detail=describe(error)))
            raise
        # Not inside `except`: the traceback holds the refused body, and the guest may never read this.
        if response and not self._responding:
            await responses.send(self._guest, response)

    def _check_head(self) -> None:
        if not self._needs_no_login():
            self._guard.login.load(self._guard.counters.issued, self._pipeline.config.login)
        try:
            self._pipeline.request_head()
        except Refusal as refusal:
            if self._pipeline.config.canaries and not refusal.reason.is_canary:
                self._pipeline.discard(self._guest.take().data)
            raise

    def _needs_no_login(self) -> bool:
        """Reading the login costs more than all the checks, and a host with no credential has no use for it."""
        pipeline, (host, port, _) = self._pipeline, self._pipeline.to
        is_known = pipeline.config.login and pipeline.listener is Listener.DIRECT
        return bool(is_known and not pipeline.decider.connect(host, port).credentials)

    async def _checked(self) -> Chunk:
        """The next chunk of the request's body that no stage holds."""
        while (chunk := self._pipeline.request_body(self._guest.take())).held:
            await self._guest.wait()
        return chunk

    async def _carry(self, first: Chunk) -> None:
        pipeline = self._pipeline
        self._origin, address = await self._origins.begin(pipeline)
        try:
            pipeline.depart(address)
            if pipeline.must_sync:
                await self._sync()
            self._origin.request(pipeline.request)
            reason, rule = pipeline.decision.reason, pipeline.decision.rule
            self._guard.reporter.record(self._event(Kind.REQUEST, reason, rule, pipeline.credential))
            if first.end and len(first.data) <= _SURE_TO_FIT:
                await self._upload(first)
                await self._download()
            else:
                await _together(self._upload(first), self._download())
        finally:
            self._origins.end(self._origin)

    async def _renew(self, whole: Chunk) -> None:
        """On a connection of its own, which does not end with the guest's."""
        guard, pipeline = self._guard, self._pipeline
        with contextlib.closing(self._origins.apart()) as origins:
            head, body = await renewal.carry(
                guard, pipeline, lambda side: Carrier(guard, origins, pipeline, side)._carry(whole)
            )
        self._guest.respond(head)
        self._responding = True
        await self._guest.send(body, True)

    async def _sync(self) -> None:
        try:
            await asyncio.to_thread(self._guard.ledger.sync)
        except OSError as error:
            raise Refusal(Reason.INTERNAL_ERROR, detail=f"Spending cannot be stored: {error.strerror}.") from None

    async def _upload(self, chunk: Chunk | None) -> None:
        while True:
            if chunk is None:
                await self._guest.wait()
                chunk = await self._checked()
            try:
                await self._send(chunk)
            except OSError:
                return  # the origin may have answered before it stopped reading, and the download tells
            finally:
                chunk.data = b""
                self._pipeline.quota.hold(0)
            if chunk.end:
                return
            chunk = None

    async def _send(self, chunk: Chunk) -> None:
        """A body that was held whole goes in slices: each layer below copies it, and TLS keeps a buffer that large."""
        at = 0
        while len(chunk.data) - at > _SLICE:
            await self._origin.send(chunk.data[at : at + _SLICE], False, ())
            await asyncio.sleep(0)
            at += _SLICE
        await self._origin.send(chunk.data[at:], chunk.end, chunk.trailers)

    async def _download(self) -> None:
        try:
            head = await self._origin.response()
        except http1.Stale:
            raise
        except OSError as error:
            raise Refusal(Reason.UPSTREAM_FAILED, detail=describe(error)) from None
        self._pipeline.response_head(head)
        self._guest.respond(head)
        if head.status == UPGRADED:
            self._responding = True
            await _together(self._upload(None), self._return_body())
        else:
            await self._return_body()

    async def _return_body(self) -> None:
        taken = None
        while taken is None or not taken.end:
            try:
                if taken is not None:
                    await self._origin.wait()
                taken = self._origin.take()
            except OSError as error:
                raise Refusal(Reason.UPSTREAM_FAILED, detail=describe(error)) from None
            for count, chunk in enumerate(self._pipeline.response_body(taken)):
                if count:
                    await asyncio.sleep(0)  # so that a body which inflates far starves no other flow
                self._responding = True
                await self._guest.send(chunk.data, chunk.end, chunk.trailers)

    def _record(self, refusal: Refusal) -> None:
        self._guard.refused(self._event(Kind.TRANSFER if self._pipeline.departed else Kind.REQUEST), refusal)

    def _event(self, kind: Kind, reason: str = "", rule: str = "", credential: str = "") -> Event:
        pipeline, (host, port, _), head = self._pipeline, self._pipeline.to, self._pipeline.request
        if not host:  # it was refused before its host was worked out
            host = (pipeline.config.model_host if pipeline.outside else hosts.canonical_host(head.authority)) or ""
        path = head.path if head.target.startswith("/") else ""  # a URL may hold a password
        where = host, port, pipeline.address, head.method[:32], path[:_MAX_PATH]
        return Event(kind, Verdict.ALLOW, reason, *where, credential=credential, rule=rule)


async def _together(upload: Coroutine[Any, Any, None], download: Coroutine[Any, Any, None]) -> None:
    """Until the download ends, or either fails."""
    tasks = up, down = asyncio.create_task(upload), asyncio.create_task(download)
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if up.done():
            up.result()
        await down
    finally:
        for task in tasks:
            if not task.cancel() and not task.cancelled():
                task.exception()  # the other's failure is the one that counts
