"""What all of Guard's flows share: the rules in force, the lease, the records, and the means to end them."""

from __future__ import annotations

import asyncio
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from airlock.library.policy import HostNetwork, Reason, Revision
from airlock.protocol.control import Configure, Status, Usage
from airlock.protocol.events import Event, Kind, Verdict

from .limits import ledger
from .limits.rate import Window
from .naming.names import Names
from .net.channel import Poller
from .net.dial import Dialer
from .refusal import Refused
from .reporter import Reporter
from .rules import Rules
from .tunnel.pump import Pipe

Forbidden = Callable[[Rules], bool]


class Guard:
    def __init__(self, state: Path, fifo: int) -> None:
        self.poller, self.pipe = Poller(), Pipe()
        self.dialer = Dialer(self.poller)
        self.reporter = Reporter(fifo)
        self.ledger = ledger.Ledger(state / "spent")
        self.names = Names(state / "names")
        self.rules = Rules(Configure(Revision(), HostNetwork()))
        self.connections: set[asyncio.Task[None]] = set()
        self.flows: dict[Forbidden, asyncio.Task[object]] = {}  # each is asked whether new rules forbid it
        self.requests, self.proposals = Window(), Window()
        self.active = 0  # requests and tunnels
        self.held = 0  # bytes of request bodies that wait for a verdict
        self.loop = self.poller.loop
        self._configured = self._tripped = False
        self._lease: asyncio.TimerHandle | None = None
        self._lease_end = 0.0

    def configure(self, settings: Configure) -> None:
        rules = Rules(settings)
        forbidden = {task for forbids, task in self.flows.items() if forbids(rules)}
        self.rules, self._configured = rules, True
        for task in forbidden:
            task.cancel(Reason.POLICY_CHANGED)

    def beat(self) -> None:
        if not self._configured or self._tripped:
            return
        if self._lease is not None:
            self._lease.cancel()
        seconds = self.rules.revision.timeout_ms / 1000
        self._lease, self._lease_end = self.loop.call_later(seconds, self._stop), self.loop.time() + seconds

    def cut(self) -> None:
        """This also acknowledges a canary, whose event must have left by then."""
        self._tripped &= self.reporter.alarm_waiting
        self._stop()
        if not self.reporter.stalled:
            self.reporter.flush()  # an incident's report quotes the journal, which should not lag a second behind

    def require_lease(self) -> None:
        if self.loop.time() >= self._lease_end:
            raise Refused(Reason.CUT)
        if self.reporter.stalled:
            raise Refused(Reason.CUT, detail="Guard's events are not being read, and no traffic may go unrecorded.")

    def refused(self, attempt: Event, refusal: Refused) -> None:
        """Record why `attempt` failed. A canary also stops every other flow, without waiting for the watchdog."""
        event = attempt._replace(
            verdict=refusal.verdict,
            reason=refusal.reason,
            rule=refusal.rule,
            detail=refusal.detail,
            address=refusal.address or attempt.address,
        )
        if not refusal.reason.is_canary:
            self.reporter.record(event)
        elif not self._tripped:
            self._tripped = True
            self._stop()
            self.reporter.alarm(event._replace(kind=Kind.CANARY))

    def fault(self, error: BaseException) -> None:
        """A mistake of Guard's own has ended a flow. The error's text may hold a secret, so only its place is told."""
        frames = "".join(traceback.format_tb(error.__traceback__))
        print(f"{frames}{type(error).__name__}", file=sys.stderr, flush=True)
        self.reporter.record(Event(Kind.CONNECT, Verdict.ERROR, Reason.INTERNAL_ERROR, detail=type(error).__name__))

    def status(self, error: str = "") -> Status:
        cells, budget = self.ledger.cells, self.rules.revision.budget
        tokens = self.ledger.tokens(budget.per if budget else "day", ledger.today())
        usage = Usage(
            cells[ledger.BYTES_IN], cells[ledger.BYTES_OUT], cells[ledger.MODEL_REQUESTS], tokens, self.active
        )
        if self._tripped:
            error = error or "a canary was touched; Guard carries nothing until it has been cut"
        elif self.reporter.stalled:
            error = error or "Guard's events are not being read"
        return Status(self.rules.digest if self._configured else "", self.rules.stamp, usage, error)

    def _stop(self) -> None:
        self._lease_end = 0.0
        # The caller's own flow ends by its refusal, which an HTTP client can read.
        for task in {*self.connections, *self.flows.values()} - {asyncio.current_task()}:
            task.cancel(Reason.CUT)
