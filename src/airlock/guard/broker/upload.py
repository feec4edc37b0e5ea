"""A request's body on its way to the origin: searched for canaries, held while it is judged, and counted."""

from __future__ import annotations

from typing import Protocol

from airlock.library.policy import Decision, Reason

from ..canaries import Watch
from ..core import Guard
from ..inspect import Refusal
from ..limits.passage import Passage
from ..messages import GuestSide, OriginSide, size
from ..refusal import Answer, Refused
from .judge import refuse_overrides, ruled

MAX_HELD = 32 * 1024 * 1024  # by all requests together
_SURE_TO_FIT = 16384


class Screen(Protocol):
    """An inspector, or a budget."""

    def feed(self, data: bytes, end: bool) -> bytes | Refusal | None: ...


class ShortBody:
    """Holds a body until it is whole, so that not even the head of a request that carries a canary leaves."""

    def __init__(self) -> None:
        self._data = b""

    @classmethod
    def of(cls, length: int | None) -> ShortBody | None:
        """A longer body, or one of no stated length, may be a stream, and goes on as it is searched."""
        return cls() if length and length <= _SURE_TO_FIT else None

    def feed(self, data: bytes, end: bool) -> bytes | None:
        self._data += data
        return self._data if end else None


class Upload:
    def __init__(
        self,
        guard: Guard,
        guest: GuestSide,
        passage: Passage,
        decision: Decision,
        watch: Watch | None,
        screen: Screen | None,
    ) -> None:
        self.screened = False  # all of the body has been
        self._guard, self._guest, self._passage, self._decision = guard, guest, passage, decision
        self._watch, self._screen = watch, screen
        self._ready: bytes | None = None
        self._held = 0

    @property
    def small(self) -> bool:
        """Whether it can be sent whole before anybody reads the response."""
        return self.screened and len(self._ready or b"") <= _SURE_TO_FIT

    async def prepare(self) -> None:
        """Returns when the head may go. Until then the origin need not even be dialled."""
        self._take()
        while self._ready is None:
            await self._guest.wait()
            self._take()
        self._passage.expect_out(len(self._ready))

    async def run(self, origin: OriginSide) -> None:
        while True:
            if self._ready is not None:
                trailers = self._guest.trailers if self.screened else ()
                self._passage.count_out(len(self._ready), size(trailers))
                try:
                    await origin.send(self._ready, self.screened, trailers)
                except OSError:
                    return  # the origin may have answered before it stopped reading
                finally:
                    self.release()
                if self.screened:
                    return
            await self._guest.wait()
            self._take()

    def reopen(self) -> None:
        """After a 101, what the guest sends is one more body."""
        self.screened, self._ready = False, None

    def release(self) -> None:
        self._guard.held -= self._held
        self._held, self._ready = 0, None

    def _take(self) -> None:
        data, self.screened = self._guest.take(), self._guest.ended
        if self._watch is not None:
            self._watch.feed(data)
        if self.screened and (trailers := self._guest.trailers):
            self._guard.rules.tripwires.check_headers(trailers)
            self._guard.rules.keyring.check_trailers(trailers, self._decision.credentials)
            if ruled(self._decision):
                refuse_overrides(trailers)
        passed = data if self._screen is None else self._screen.feed(data, self.screened)
        if isinstance(passed, Refusal):
            answer = Answer(passed.status, passed.content_type, passed.body, after_body=passed.after_body)
            raise Refused(passed.reason, passed.detail, answer=answer)
        if passed is None:
            self._hold(len(data))
        self._ready = passed

    def _hold(self, more: int) -> None:
        self._held += more
        self._guard.held += more
        self._passage.expect_out(self._held)
        if self._guard.held > MAX_HELD:
            detail = f"Requests that wait for a verdict already hold {MAX_HELD} bytes."
            raise Refused(Reason.CONCURRENCY_LIMIT, detail=detail, retry_after=1)
