"""One request or tunnel under the sandbox's limits, from its admission to the record of what it moved."""

from __future__ import annotations

import asyncio

from airlock.events import Event, Kind, Verdict
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.reasons import Reason

from .core import Forbidden, Guard
from .ledger import BYTES_IN, BYTES_OUT
from .messages import Destination
from .refusal import Refused


class Passage:
    """Bytes are counted before they go on, so no limit is ever passed. A head counts only in the lifetime totals."""

    def __init__(self, guard: Guard, destination: Destination, forbidden: Forbidden) -> None:
        self.status = self.tokens = 0
        self._guard, self._destination, self._forbidden = guard, destination, forbidden
        self._cells = guard.ledger.cells
        self._in = self._out = self._heads_in = self._heads_out = 0

    def __enter__(self) -> Passage:
        guard, limits, task = self._guard, self._guard.rules.limits, asyncio.current_task()
        assert task is not None
        self.expect_out(0, head=1)
        self.expect_in(0, head=1)
        most = limits.max_concurrent_requests
        if most is not None and guard.active >= most:
            raise Refused(Reason.CONCURRENCY_LIMIT, f"max_concurrent_requests: {most}", retry_after=1)
        if wait := guard.requests.admit(limits.requests_per_minute):
            raise Refused(Reason.RATE_LIMIT, f"requests_per_minute: {limits.requests_per_minute}", retry_after=wait)
        guard.active += 1
        guard.flows[self._forbidden] = task
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        guard, host, port = self._guard, self._destination.host, self._destination.port
        guard.active -= 1
        del guard.flows[self._forbidden]
        moved = self._in + self._heads_in, self._out + self._heads_out
        if any(moved) or not isinstance(error, Refused):
            guard.reporter.transfer(host, port, self.status, *moved, self.tokens)
        if isinstance(error, asyncio.CancelledError) and error.args and isinstance(error.args[0], Reason):
            guard.reporter.record(Event(Kind.TRANSFER, Verdict.DENY, error.args[0], host, port))

    def expect_out(self, body: int, head: int = 0) -> None:
        """Refused if the guest may not send this much more."""
        limits = self._guard.rules.limits
        if limits.max_request_bytes is not None and self._out + body > limits.max_request_bytes:
            raise Refused(Reason.REQUEST_TOO_LARGE, f"max_request_bytes: {limits.max_request_bytes}")
        if limits.bytes_out is not None and self._cells[BYTES_OUT] + body + head > limits.bytes_out:
            raise Refused(Reason.BYTES_OUT_LIMIT, f"bytes_out: {limits.bytes_out}")

    def expect_in(self, body: int, head: int = 0) -> None:
        limits = self._guard.rules.limits
        if limits.max_response_bytes is not None and self._in + body > limits.max_response_bytes:
            raise Refused(Reason.RESPONSE_TOO_LARGE, f"max_response_bytes: {limits.max_response_bytes}")
        if limits.bytes_in is not None and self._cells[BYTES_IN] + body + head > limits.bytes_in:
            raise Refused(Reason.BYTES_IN_LIMIT, f"bytes_in: {limits.bytes_in}")

    def count_out(self, body: int, head: int = 0) -> None:
        self.expect_out(body, head)
        self._cells[BYTES_OUT] += body + head
        self._out += body
        self._heads_out += head

    def count_in(self, body: int, head: int = 0) -> None:
        self.expect_in(body, head)
        self._cells[BYTES_IN] += body + head
        self._in += body
        self._heads_in += head
