"""A model request against max_model_requests and the token budget.

The most that it may spend is reserved before it leaves, and replaced at the end by what the provider reports.
Under a budget, the body is held until that reservation can be worked out.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from airlock.library.policy import Reason
from airlock.tokens import Meter, Reservation, Spent

from ..counters import MODEL_REQUESTS
from ..inspectors import model
from ..messages import Chunk, Request
from ..refusal import Refusal
from .stage import Stage


class Budget(Stage):
    _reserved = Reservation()
    _meter: Meter | None = None  # from the moment that the reservation is counted
    _open_ended = _complete = False

    def applies(self) -> bool:
        return self.exchange.decision.model

    def request_head(self, head: Request) -> None:
        budget = self.exchange.config.revision.budget
        self._held, self._day = bytearray() if budget else None, datetime.now(UTC).date()
        self.terms = ("counted", "reserved") if budget else ("counted",)
        self.exchange.reads_response = True

    def request_body(self, chunk: Chunk) -> None:
        if self._held is not None:
            self._held += chunk.data
            if (price := model.price(self.exchange.request, self._held, chunk.end)) is None:
                chunk.become(None)
            else:
                chunk.data, self._held, self._reserved = bytes(self._held), None, price
                self._open_ended = not chunk.end and self.exchange.request.length is None and price.tokens > 0
        elif self._open_ended:  # too long to hold, and of no stated length, so it is reserved for as it comes
            self._check_tokens(len(chunk.data))
            self.exchange.counters.add_tokens(len(chunk.data), self._day)
            self._reserved = Reservation(self._reserved.input + len(chunk.data), self._reserved.output)
        if not (chunk.held or self.exchange.departed):
            self._check_ceilings()  # which saves dialling for a request that cannot leave

    def depart(self, head: Request) -> None:
        self._check_ceilings()
        self._day, revision = datetime.now(UTC).date(), self.exchange.config.revision
        self.exchange.counters.add_tokens(self._reserved.tokens, self._day)
        self.exchange.counters.cells[MODEL_REQUESTS] += 1
        self._meter = Meter(self._reserved)
        self.exchange.must_sync = bool(revision.budget) or revision.max_model_requests is not None

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        assert self._meter is not None
        self._meter.feed(chunk.data)
        self._complete = chunk.end
        return (chunk,)

    def close(self) -> None:
        exchange = self.exchange
        if self._meter is None:
            return
        if exchange.departed:
            least = self._reserved.tokens if self._open_ended and not self._complete else 0
            exchange.spent = Spent(max(self._meter.spent(exchange.status or None, self._complete), least))
        else:  # a stage below refused it
            exchange.counters.cells[MODEL_REQUESTS] -= 1
        exchange.counters.add_tokens(exchange.spent.tokens - self._reserved.tokens, self._day)

    def _check_ceilings(self) -> None:
        most = self.exchange.config.revision.max_model_requests
        if most is not None and self.exchange.counters.cells[MODEL_REQUESTS] >= most:
            raise Refusal(Reason.MODEL_REQUESTS_LIMIT, f"max_model_requests: {most}")
        self._check_tokens(self._reserved.tokens)

    def _check_tokens(self, tokens: int) -> None:
        if (budget := self.exchange.config.revision.budget) is None:
            return
        counters, now = self.exchange.counters, datetime.now(UTC)
        if tokens > (left := max(budget.tokens - counters.tokens(budget.per, now.date()), 0)):
            # Requests in flight give back what they do not spend.
            wait = 5 if counters.active > 1 and tokens <= budget.tokens else seconds_left(budget.per, now)
            detail = f"This request may spend {min(tokens, 10**12)}, and {left} are left."
            rule = f"budget: {budget.tokens} tokens a {budget.per}"
            raise Refusal(Reason.TOKEN_BUDGET, rule, detail, retry_after=wait)


def seconds_left(per: str, now: datetime) -> int:
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (midnight.replace(day=1) + timedelta(days=31)).replace(day=1)
    return int(((midnight + timedelta(days=1) if per == "day" else next_month) - now).total_seconds()) + 1
