"""One HTTP request and its response, in any version of HTTP: judged, counted, and streamed both ways."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

from airlock.library.policy import INTERNAL, Decider, Reason
from airlock.protocol.events import Event, Kind

from .. import http1
from ..core import Guard
from ..limits.passage import Passage
from ..limits.spending import Spending
from ..messages import UPGRADED, Destination, GuestSide, OriginSide, Request, coding, is_grpc, remembered, size, without
from ..net.dial import describe
from ..refusal import Refused
from ..rules import Rules
from . import internal
from .judge import Judgement, attempt, judge
from .origins import Origins
from .reply import Reply
from .upload import ShortBody, Upload


class Exchange:
    """`run` raises OSError only when the guest's own stream has failed, or as Stale."""

    _judged: Judgement
    _passage: Passage
    _origin: OriginSide

    def __init__(
        self, guard: Guard, origins: Origins, to: Destination, request: Request, guest: GuestSide, outside: bool
    ) -> None:
        self._guard, self._origins, self._to, self._request, self._guest = guard, origins, to, request, guest
        self._outside = outside
        self._rules = rules = guard.rules
        self._decider = self._decider_of(rules)
        self._watch = rules.tripwires.watch(coding(request.headers)) if rules.tripwires else None
        self._spending: Spending | None = None
        self._upload: Upload | None = None  # of a request that has a body, or may get one
        self._address = ""
        self._left = self._responding = self._complete = False

    async def run(self) -> None:
        try:
            self._guard.require_lease()
            self._judge()
            if self._to.host == INTERNAL:
                await internal.serve(self._guard, self._request, self._guest)
                return
            with Passage(self._guard, self._to, self._forbidden) as self._passage:
                await self._carry()
        except Refused as refusal:
            self._record(refusal)
            if not self._responding:
                answer = refusal.answer(self._to.host == self._rules.model_host, is_grpc(self._request.headers))
                await answer.send(self._guest)
        except http1.Stale as error:
            # A client tries again when it is turned away as the origin turned Guard away, but not after a 502.
            self._record(Refused(Reason.UPSTREAM_FAILED, detail=describe(error)))
            raise

    def _judge(self) -> None:
        try:
            self._judged = judge(self._rules, self._decider, self._to, self._request)
        except Refused:
            if self._watch is not None:
                self._watch.feed(self._guest.take())  # a canary counts, though it was going nowhere
            raise

    async def _carry(self) -> None:
        guard, guest, judged, passage = self._guard, self._guest, self._judged, self._passage
        spending = self._spending = Spending(guard, self._request) if judged.decision.model else None
        short_body = ShortBody.of(self._request.length) if self._watch else None
        screen, upload = spending or judged.inspection or short_body, None
        if screen or self._request.websocket or not guest.ended or guest.trailers:
            upload = self._upload = Upload(guard, guest, passage, judged.decision, self._watch, screen)
        passage.expect_out(self._request.length or 0, judged.size)
        try:
            if upload:
                await upload.prepare()
                self._catch_up()
            if spending:
                spending.check()
            self._origin, self._address = await self._origins.begin(
                self._rules, self._decider, self._to, self._judged.decision, self._request.websocket
            )
            try:
                self._catch_up()
                passage.count_out(0, judged.size)
                if spending:
                    await spending.commit()
                self._origin.request(self._request.with_headers(self._judged.headers))
                guard.reporter.record(_at(self._judged.event, self._address))
                self._left = True
                if upload and not upload.small:
                    await _together(upload.run(self._origin), self._download())
                else:
                    await (upload.run(self._origin) if upload else self._send_head())
                    await self._download()
            finally:
                self._origins.end(self._origin)
        finally:
            if upload:
                upload.release()
            if spending:
                passage.tokens = spending.settle(passage.status or None, self._complete)

    def _catch_up(self) -> None:
        """A request leaves under the rules, and with the keys, that are in force at that moment."""
        if (rules := self._guard.rules) is not self._rules:
            if self._forbidden(rules):
                raise Refused(Reason.POLICY_CHANGED)
            self._decider = self._decider_of(rules)
            judged = judge(rules, self._decider, self._to, self._request)
            self._rules, self._judged = rules, judged._replace(inspection=self._judged.inspection)

    async def _send_head(self) -> None:
        try:  # noqa: SIM105 - `suppress` is slow, and every request comes by
            await self._origin.send(b"", True)
        except OSError:
            pass  # waiting for the response tells how the origin failed

    async def _download(self) -> None:
        try:
            head = await self._origin.response()
        except http1.Stale:
            raise
        except OSError as error:
            raise Refused(Reason.UPSTREAM_FAILED, detail=describe(error)) from None
        self._passage.status = head.status
        bodiless = self._request.method == "HEAD" or head.status in (204, 304)
        self._passage.count_in(0, size(head.headers), 0 if bodiless else head.length or 0)
        if self._judged.decision.credentials:
            head.headers = without(head.headers, b"set-cookie")  # a session that the real key opened
        meter = self._spending.meter if self._spending else None
        reply = Reply(head, bodiless, self._judged.swap.echoes, self._judged.inspection, meter)
        self._guest.respond(head)
        if head.status == UPGRADED and self._upload:
            self._responding = True
            self._upload.reopen()
            await _together(self._upload.run(self._origin), self._return_body(reply))
        else:
            await self._return_body(reply)

    async def _return_body(self, reply: Reply) -> None:
        origin, wait = self._origin, False
        while not self._complete:
            try:
                if wait:
                    await origin.wait()
                data, wait = origin.take(), True
            except OSError as error:
                raise Refused(Reason.UPSTREAM_FAILED, detail=describe(error)) from None
            for count, (piece, end) in enumerate(reply.feed(data, origin.ended)):
                if count:
                    await asyncio.sleep(0)  # one read may inflate to a thousand pieces
                trailers = reply.clean(origin.trailers, ()) if end and origin.trailers else ()
                self._passage.count_in(len(piece), size(trailers))
                self._responding, self._complete = True, end
                await self._guest.send(piece, end, trailers)

    def _forbidden(self, rules: Rules) -> bool:
        """Whether new rules end this exchange."""
        decider, before = self._decider_of(rules), self._judged
        try:
            now = judge(rules, decider, self._to, self._request)
        except Refused:
            return True
        if self._address and not decider.dial(self._to.host, self._to.port, self._address).allowed:
            return True
        if self._left and (self._upload is None or self._upload.screened):
            return False
        # What the guest has yet to send would be judged, or counted, under the old rules.
        old, new = self._rules.revision, rules.revision
        inspected = (now.inspection or before.inspection) and old.l7 != new.l7
        counted = now.decision.model and not (before.decision.model and (old.budget or not new.budget))
        return bool(inspected or counted or now.swap.credential != before.swap.credential)

    def _decider_of(self, rules: Rules) -> Decider:
        return rules.outside if self._outside else rules.guest

    def _record(self, refusal: Refused) -> None:
        event = attempt(Kind.TRANSFER if self._left else Kind.REQUEST, self._to, self._request)
        self._guard.refused(_at(event, self._address), refusal)


@remembered
def _at(event: Event, address: str) -> Event:
    return event._replace(address=address)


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
