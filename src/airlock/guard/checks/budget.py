"""A model request against max_model_requests and the token budget.

Under a budget, the most that it may spend is reserved before it leaves. What it did spend is counted at the end.
"""

import time
from collections.abc import Iterable
from datetime import UTC, datetime

from airlock.library.policy import Reason
from airlock.tokens import Meter

from ..counters import MODEL_REQUESTS
from ..inspectors.event_stream import events_reader
from ..messages import Chunk, Request, Response
from ..refusal import Refusal
from ..wording.budget import over_budget
from .stage import Stage


class Budget(Stage):
    _meter: Meter | None = None  # from the moment that the request is counted
    _complete = False

    def applies(self) -> bool:
        return self.exchange.decision.model

    def request_head(self, head: Request) -> None:
        self.terms = ("counted", "reserved") if self.exchange.config.revision.budget else ("counted",)
        self.exchange.reads_response = True

    def request_body(self, chunk: Chunk) -> None:
        if not (chunk.held or self.exchange.departed):
            self._check_ceilings()  # which saves dialling for a request that cannot leave

    def depart(self, head: Request) -> None:
        self._check_ceilings()
        exchange, revision = self.exchange, self.exchange.config.revision
        self._day, self._began = datetime.now(UTC).date(), time.monotonic()
        self._reserved = exchange.price.tokens if revision.budget else 0
        exchange.counters.add_tokens(self._reserved, self._day)
        exchange.counters.cells[MODEL_REQUESTS] += 1
        self._meter = Meter(exchange.price)
        exchange.must_sync = bool(revision.budget) or revision.max_model_requests is not None

    def response_head(self, head: Response) -> None:
        self._events = events_reader(head.headers)

    def response_body(self, chunk: Chunk) -> Iterable[Chunk]:
        assert self._meter is not None
        self._meter.feed(self._events(chunk.data))
        self._complete = chunk.end
        return (chunk,)

    def close(self) -> None:
        exchange = self.exchange
        if self._meter is None:
            return
        if exchange.departed:
            exchange.spent = self._meter.spent(exchange.status or None, self._complete, time.monotonic() - self._began)
        else:  # a stage below refused it
            exchange.counters.cells[MODEL_REQUESTS] -= 1
        exchange.counters.add_tokens(exchange.spent.tokens - self._reserved, self._day)

    def _check_ceilings(self) -> None:
        counters, revision = self.exchange.counters, self.exchange.config.revision
        if (most := revision.max_model_requests) is not None and counters.cells[MODEL_REQUESTS] >= most:
            raise Refusal(Reason.MODEL_REQUESTS_LIMIT, f"max_model_requests: {most}")
        if (budget := revision.budget) is None:
            return
        tokens, now = self.exchange.price.tokens, datetime.now(UTC)
        if tokens > (left := max(budget.tokens - counters.tokens(budget.per, now.date()), 0)):
            raise over_budget(budget, tokens, left, now, is_alone=counters.active <= 1)
