"""What a sandbox has spent, and each flow's part in it.

Bytes and tokens are counted before they move, and nothing else runs between a check and its count. So no limit is
ever passed, however many flows race for what is left.

A limit counts the whole sandbox. The last of it is kept for the model, unless the operator has lowered the limit.
"""

import enum
import time
from collections.abc import Callable

from airlock.library.policy import DEFAULT_LIMITS, Limits, Reason
from airlock.protocol.guard_state import Spending

from .issued import Issued
from .refusal import Refusal

BYTES_IN, BYTES_OUT, MODEL_REQUESTS = range(3)  # the cells of the lifetime totals
# Of request bodies that wait for a check: the model's together, and all others together.
MAX_HELD_FOR_MODEL, MAX_HELD = 64 * 1024 * 1024, 32 * 1024 * 1024

_SETTINGS = {
    Reason.BYTES_OUT_LIMIT: "bytes_out",
    Reason.BYTES_IN_LIMIT: "bytes_in",
    Reason.REQUEST_TOO_LARGE: "max_request_bytes",
    Reason.RESPONSE_TOO_LARGE: "max_response_bytes",
    Reason.CONCURRENCY_LIMIT: "max_concurrent_requests",
    Reason.RATE_LIMIT: "requests_per_minute",
    Reason.DNS_RATE_LIMIT: "dns_queries_per_minute",
}


class Share(enum.Enum):
    """How much of a limit some traffic may use."""

    MODEL = enum.auto()
    REST = enum.auto()  # all but what is kept for the model
    ALL = enum.auto()  # the sandbox has no model

    def of(self, limit: int, default: int) -> int:
        return limit - default // 8 if self is Share.REST and limit >= default else limit


class Window:
    """At most so many in any minute. It counts by the second, and keeps a second until all of it is a minute old."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._seconds, self._total = clock, dict[int, int](), 0

    def admit(self, limit: int | None) -> int:
        """Count one and return 0, or count none and return the seconds to wait."""
        now, seconds = int(self._clock()), self._seconds
        while (oldest := next(iter(seconds), now)) < now - 60:
            self._total -= seconds.pop(oldest)
        if limit is not None and self._total >= limit:
            return min(oldest + 61 - now, 60)
        seconds[now], self._total = seconds.get(now, 0) + 1, self._total + 1
        return 0


class Counters(Spending):
    def __init__(self, limits: Limits, cells: memoryview | None = None, issued: Issued | None = None) -> None:
        super().__init__(cells)
        self.limits, self.issued = limits, issued or Issued()
        self.requests, self.lookups, self.proposals = Window(), Window(), Window()
        self.active = self.held = self.held_for_model = 0

    def limit(self, name: str, share: Share) -> int | None:
        limit: int | None = getattr(self.limits, name)
        return limit and share.of(limit, DEFAULT_LIMITS[name])

    def over(self, reason: Reason, retry_after: int = 0, share: Share = Share.ALL) -> Refusal:
        limit = getattr(self.limits, name := _SETTINGS[reason])
        kept = limit - self.limit(name, share) if share is Share.REST else 0
        rule = f"{name}: {limit}" + (f", of which {kept} are kept for the model" if kept else "")
        return Refusal(reason, rule, retry_after=retry_after)


class Quota:
    """One request or tunnel under the limits. A head counts in the lifetime totals, and not in a message's size."""

    def __init__(self, counters: Counters) -> None:
        self.admitted = self._for_model = False
        self.bytes_in = self.bytes_out = self.held = 0
        self._counters, self._cells = counters, counters.cells
        self._body_in = self._body_out = 0

    def admit(self, share: Share) -> None:
        counters = self._counters
        self._check(Reason.BYTES_OUT_LIMIT, self._cells[BYTES_OUT] + 1)
        self._check(Reason.BYTES_IN_LIMIT, self._cells[BYTES_IN] + 1)
        if (most := counters.limit("max_concurrent_requests", share)) is not None and counters.active >= most:
            raise counters.over(Reason.CONCURRENCY_LIMIT, 1, share)
        if wait := counters.requests.admit(counters.limit("requests_per_minute", share)):
            raise counters.over(Reason.RATE_LIMIT, wait, share)
        counters.active += 1
        self.admitted, self._for_model = True, share is Share.MODEL

    def check_out(self, body: int, head: int = 0) -> None:
        """Refuses if the guest may not send this much more."""
        self._check(Reason.REQUEST_TOO_LARGE, self._body_out + body)
        self._check(Reason.BYTES_OUT_LIMIT, self._cells[BYTES_OUT] + body + head)

    def count_out(self, body: int, head: int = 0) -> None:
        self.check_out(body, head)
        self._cells[BYTES_OUT] += body + head
        self._body_out += body
        self.bytes_out += body + head

    def count_in(self, body: int, head: int = 0, coming: int = 0) -> None:
        """Refuses also if what is announced as `coming` would not fit."""
        got, total = self._body_in + body, self._cells[BYTES_IN] + body + head
        self._check(Reason.RESPONSE_TOO_LARGE, got + coming)
        self._check(Reason.BYTES_IN_LIMIT, total + coming)
        self._body_in, self._cells[BYTES_IN] = got, total
        self.bytes_in += body + head

    def hold(self, held: int) -> None:
        """This much of the request's body is now in Guard's memory."""
        counters, more, self.held = self._counters, held - self.held, held
        if self._for_model:
            total = counters.held_for_model = counters.held_for_model + more
        else:
            total = counters.held = counters.held + more
        if held and total > (most := MAX_HELD_FOR_MODEL if self._for_model else MAX_HELD):
            detail = f"Requests that wait to be checked already hold {most} bytes."
            raise Refusal(Reason.CONCURRENCY_LIMIT, detail=detail, retry_after=1)

    def close(self) -> None:
        self.hold(0)
        self._counters.active -= self.admitted

    def _check(self, reason: Reason, wanted: int) -> None:
        if (limit := getattr(self._counters.limits, _SETTINGS[reason])) is not None and wanted > limit:
            raise self._counters.over(reason)
