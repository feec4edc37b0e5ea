"""The one owner of Guard's config, lease, counters and flows.

Nothing new is carried unless the lease runs and the events are being read. When the lease runs out, a canary is
touched or the watchdog cuts, every flow ends. A new config ends the flows that it forbids, and the others go on
under it. A flow is ended by cancelling its task, with the reason.
"""

import asyncio
import contextlib
import gc
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from airlock.library.policy import DEFAULT_LIMITS, Decision, HostNetwork, Reason, Revision
from airlock.protocol.control import Configure, Status
from airlock.protocol.events import Event, Kind, Verdict

from .config import Config
from .counters import Counters, Share
from .flow import Flow
from .records import reports
from .records.ledger import Ledger
from .records.login import LoginFolder
from .records.names import Names
from .records.reporter import Reporter
from .refusal import Refusal


class Guard:
    def __init__(self, state: Path, fifo: int) -> None:
        self.reporter, self.ledger, self.names = Reporter(fifo), Ledger(state / "spent"), Names(state / "names")
        self.login = LoginFolder(state.name)
        self.config = Config(Configure(Revision(), HostNetwork()))
        self.counters = Counters(self.config.revision.limits, self.ledger.cells)
        self.on_configure: set[Callable[[], None]] = set()  # each drops what it kept under the old config
        self._loop = asyncio.get_running_loop()
        self._connections: set[asyncio.Task[None]] = set()
        self._flows: dict[Flow, asyncio.Task[object]] = {}
        self._configured = self._tripped = False
        self._lease: asyncio.TimerHandle | None = None
        self._lease_end = 0.0

    def configure(self, settings: Configure) -> None:
        config = Config(settings)
        self.names.use(config.names)
        self.config, self._configured = config, True
        self.counters.limits = self.config.revision.limits
        for flow, task in self._flows.items():
            try:
                flow.reconfigure(self.config)
            except Exception as error:
                task.cancel(Reason.POLICY_CHANGED)
                if not isinstance(error, Refusal):
                    self.fault(error)
        for forget in self.on_configure:
            forget()
        self._loop.call_soon(gc.collect)  # the tracebacks of failed flows still hold the old keys

    def beat(self) -> None:
        if not self._configured or self._tripped:
            return
        if self._lease is not None:
            self._lease.cancel()
        seconds = self.config.revision.timeout_ms / 1000
        self._lease, self._lease_end = self._loop.call_later(seconds, self._stop), self._loop.time() + seconds

    def cut(self) -> None:
        """This also acknowledges a canary, whose event must have left by then."""
        self._tripped &= self.reporter.alarm_waiting
        self._stop()
        if not self.reporter.stalled:
            self.reporter.flush()  # an incident's report quotes the journal, which should not lag a second behind

    async def close(self) -> None:
        self.cut()
        if tasks := {*self._connections, *self._flows.values()}:
            await asyncio.wait(tasks, timeout=4)  # a login's renewal is heard out, for as long as systemd waits
        self.reporter.flush()

    def status(self, error: str = "") -> Status:
        usage = reports.usage(self.counters, self.config.revision)
        if self._tripped:
            error = error or "a canary was touched; Guard carries nothing until it has been cut"
        elif self.reporter.stalled:
            error = error or "Guard's events are not being read"
        return Status(self.config.digest if self._configured else "", self.config.stamp, usage, error)

    def require_lease(self) -> None:
        if self._loop.time() >= self._lease_end:
            raise Refusal(Reason.CUT)
        if self.reporter.stalled:
            raise Refusal(Reason.CUT, detail="Guard's events are not being read, and no traffic may go unrecorded.")

    def admit_lookup(self, share: Share, decision: Decision) -> None:
        """A denied name counts only against a limit that the operator has lowered."""
        self.require_lease()
        counters, name = self.counters, "dns_queries_per_minute"
        counts = decision.allowed or getattr(counters.limits, name) < DEFAULT_LIMITS[name]
        if counts and counters.lookups.admit(counters.limit(name, share)):
            raise counters.over(Reason.DNS_RATE_LIMIT, share=share)

    def add_connection(self, task: asyncio.Task[None]) -> None:
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    @contextlib.contextmanager
    def carrying(self, flow: Flow) -> Iterator[None]:
        """The current task carries `flow` for the length of the block. What it moved is then recorded."""
        self.require_lease()
        task, refused, ended = asyncio.current_task(self._loop), False, None
        assert task is not None
        self._flows[flow] = task
        try:
            yield
        except Refusal:
            refused = True
            raise
        except asyncio.CancelledError as error:
            ended = next((cause for cause in error.args if isinstance(cause, Reason)), None)
            raise
        finally:
            del self._flows[flow]
            flow.close()
            reports.record_flow(self.reporter, flow, refused, ended)

    def refused(self, attempt: Event, refusal: Refusal) -> None:
        """Record why `attempt` failed. A canary also stops every other flow, without waiting for the watchdog."""
        event = reports.refused_event(attempt, refusal)
        if not refusal.reason.is_canary:
            self.reporter.record(event)
        elif not self._tripped:
            self._tripped = True
            self._stop()
            self.reporter.alarm(event._replace(kind=Kind.CANARY))

    def fault(self, error: BaseException) -> None:
        """A mistake of Guard's own has ended a flow. The error's text may hold a secret, so only its type is told."""
        frames = "".join(traceback.format_tb(error.__traceback__))
        print(f"{frames}{type(error).__name__}", file=sys.stderr, flush=True)
        self.reporter.record(Event(Kind.CONNECT, Verdict.ERROR, Reason.INTERNAL_ERROR, detail=type(error).__name__))

    def _stop(self) -> None:
        self._lease_end = 0.0
        # The caller's own flow ends by its refusal, which an HTTP client can read.
        for task in {*self._connections, *self._flows.values()} - {asyncio.current_task()}:
            task.cancel(Reason.CUT)
