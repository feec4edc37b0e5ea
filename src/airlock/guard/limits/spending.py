"""A model request against max_model_requests and the token budget: reserve before it leaves, settle after."""

from __future__ import annotations

import asyncio
from datetime import UTC, datetime

from airlock.library.policy import Reason

from ..core import Guard
from ..messages import Request, coding
from ..patterns import Inflater
from ..refusal import Refused
from . import ledger
from .usage import Meter, Reservation, reservation

MAX_READ = 4 * 1024 * 1024  # of a request, to find its cap on output


class Spending:
    """Under a budget, `feed` holds the body back until it is known what the request may cost."""

    def __init__(self, guard: Guard, request: Request) -> None:
        self.meter: Meter | None = None  # from the moment that the request may leave
        self._guard, self._request = guard, request
        self._reserved = Reservation()
        self._day = ledger.today()
        self._held: bytearray | None = bytearray() if guard.rules.revision.budget else None
        self._open_ended = False

    def feed(self, data: bytes, end: bool) -> bytes | None:
        if self._held is None:
            if self._open_ended:
                self._reserve(len(data))
                self._reserved = Reservation(self._reserved.input + len(data), self._reserved.output)
            return data
        self._held += data
        declared = self._request.length
        if not end and max(declared or 0, len(self._held)) <= MAX_READ:
            return None
        body, self._held = bytes(self._held), None
        decoded = self._decoded(body, end)
        self._reserved = reservation(self._request.target, decoded if end else None, max(declared or 0, len(decoded)))
        self._open_ended = not end and declared is None and self._reserved.tokens > 0
        return body

    def check(self) -> None:
        """Refused if the request could not leave now."""
        most = self._guard.rules.revision.max_model_requests
        if most is not None and self._guard.ledger.cells[ledger.MODEL_REQUESTS] >= most:
            raise Refused(Reason.MODEL_REQUESTS_LIMIT, f"max_model_requests: {most}")
        self._check_budget(self._reserved.tokens)

    async def commit(self) -> None:
        """Nothing else runs between the check and the count, and a ceiling's count is on disk before this returns."""
        self.check()
        self._day = ledger.today()
        self._reserve(self._reserved.tokens)
        self._guard.ledger.cells[ledger.MODEL_REQUESTS] += 1
        self.meter = Meter(self._reserved)
        revision = self._guard.rules.revision
        if revision.budget or revision.max_model_requests is not None:
            try:
                await asyncio.to_thread(self._guard.ledger.sync)
            except OSError as error:
                raise Refused(Reason.INTERNAL_ERROR, detail=f"Spending cannot be stored: {error.strerror}.") from None

    def settle(self, status: int | None, complete: bool) -> int:
        """The tokens that were charged."""
        if self.meter is None:
            return 0
        spent = self.meter.spent(status, complete)
        if self._open_ended and not complete:
            spent = max(spent, self._reserved.tokens)
        self._guard.ledger.add_tokens(spent - self._reserved.tokens, self._day)
        return spent

    def _reserve(self, tokens: int) -> None:
        self._check_budget(tokens)
        self._guard.ledger.add_tokens(tokens, self._day)

    def _check_budget(self, tokens: int) -> None:
        if (budget := self._guard.rules.revision.budget) is None:
            return
        left = max(budget.tokens - self._guard.ledger.tokens(budget.per, ledger.today()), 0)
        if tokens > left:
            # Requests in flight give back what they do not spend.
            wait = 5 if self._guard.active > 1 and tokens <= budget.tokens else 0
            raise Refused(
                Reason.TOKEN_BUDGET,
                f"budget: {budget.tokens} tokens a {budget.per}",
                detail=f"This request may spend {min(tokens, 10**12)}, and {left} are left.",
                retry_after=wait or ledger.seconds_left(budget.per, datetime.now(UTC)),
            )

    def _decoded(self, body: bytes, end: bool) -> bytes:
        if not (coded := coding(self._request.headers)):
            return body
        decoded = bytearray()
        try:
            for piece in Inflater(coded).feed(body, end):
                decoded += piece
                if len(decoded) > MAX_READ:
                    break
            if not end or len(decoded) > MAX_READ:
                raise ValueError(f"it is compressed and holds more than {MAX_READ} bytes")
        except ValueError as error:
            detail = f"The request's cost cannot be bounded: {error}. Send it uncompressed."
            raise Refused(Reason.UNINSPECTABLE, "budget", detail=detail) from None
        return bytes(decoded)
