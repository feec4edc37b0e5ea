"""One request or tunnel under the sandbox's limits, from its admission to the record of what it moved."""

from __future__ import annotations

import asyncio

from airlock.library.policy import Reason
from airlock.protocol.events import Event, Kind, Verdict

from ..core import Forbidden, Guard
from ..messages import Destination
from ..refusal import Refused
from .ledger import BYTES_IN, BYTES_OUT

_LIMITS = {
    Reason.BYTES_OUT_LIMIT: "bytes_out",
    Reason.BYTES_IN_LIMIT: "bytes_in",
    Reason.REQUEST_TOO_LARGE: "max_request_bytes",
    Reason.RESPONSE_TOO_LARGE: "max_response_bytes",
    Reason.CONCURRENCY_LIMIT: "max_concurrent_requests",
    Reason.RATE_LIMIT: "requests_per_minute",
}


class Passage:
    """Bytes are counted before they go on, so no limit is ever passed. A head counts only in the lifetime totals."""

    def __init__(self, guard: Guard, destination: Destination, forbidden: Forbidden) -> None:
        self.status = self.tokens = 0
        self._guard, self._destination, self._forbidden = guard, destination, forbidden
        self._cells = guard.ledger.cells
        self._body_in = self._body_out = self._in = self._out = 0

    def __enter__(self) -> Passage:
        guard, limits, cells = self._guard, self._guard.rules.limits, self._cells
        if limits.bytes_out is not None and cells[BYTES_OUT] >= limits.bytes_out:
            raise self._over(Reason.BYTES_OUT_LIMIT)
        if limits.bytes_in is not None and cells[BYTES_IN] >= limits.bytes_in:
            raise self._over(Reason.BYTES_IN_LIMIT)
        if limits.max_concurrent_requests is not None and guard.active >= limits.max_concurrent_requests:
            raise self._over(Reason.CONCURRENCY_LIMIT, retry_after=1)
        if wait := guard.requests.admit(limits.requests_per_minute):
            raise self._over(Reason.RATE_LIMIT, retry_after=wait)
        task = asyncio.current_task(guard.loop)
        assert task is not None
        guard.active += 1
        guard.flows[self._forbidden] = task
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        guard, (host, port, _) = self._guard, self._destination
        guard.active -= 1
        del guard.flows[self._forbidden], self._forbidden  # which would keep its owner in a cycle
        if self._in or self._out or not isinstance(error, Refused):
            guard.reporter.transfer(host, port, self.status, self._in, self._out, self.tokens)
        if isinstance(error, asyncio.CancelledError) and error.args and isinstance(error.args[0], Reason):
            guard.reporter.record(Event(Kind.TRANSFER, Verdict.DENY, error.args[0], host, port))

    def expect_out(self, body: int, head: int = 0) -> None:
        """Refused if the guest may not send this much more."""
        limits = self._guard.rules.limits
        if limits.max_request_bytes is not None and self._body_out + body > limits.max_request_bytes:
            raise self._over(Reason.REQUEST_TOO_LARGE)
        if limits.bytes_out is not None and self._cells[BYTES_OUT] + body + head > limits.bytes_out:
            raise self._over(Reason.BYTES_OUT_LIMIT)

    def count_out(self, body: int, head: int = 0) -> None:
        self.expect_out(body, head)
        self._cells[BYTES_OUT] += body + head
        self._body_out += body
        self._out += body + head

    def count_in(self, body: int, head: int = 0, coming: int = 0) -> None:
        """Refused also if what is announced as `coming` would not fit."""
        limits, got, total = self._guard.rules.limits, self._body_in + body, self._cells[BYTES_IN] + body + head
        if limits.max_response_bytes is not None and got + coming > limits.max_response_bytes:
            raise self._over(Reason.RESPONSE_TOO_LARGE)
        if limits.bytes_in is not None and total + coming > limits.bytes_in:
            raise self._over(Reason.BYTES_IN_LIMIT)
        self._body_in, self._cells[BYTES_IN] = got, total
        self._in += body + head

    def _over(self, reason: Reason, retry_after: int = 0) -> Refused:
        name = _LIMITS[reason]
        return Refused(reason, f"{name}: {getattr(self._guard.rules.limits, name)}", retry_after=retry_after)
