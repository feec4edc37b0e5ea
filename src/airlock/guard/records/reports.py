"""What Guard tells the watchdog of things that are over: a refusal, a flow, and all that has been spent."""

from datetime import UTC, datetime

from airlock.library.policy import Reason, Revision
from airlock.protocol.control import Usage
from airlock.protocol.events import Event, Kind, Verdict

from ..counters import BYTES_IN, BYTES_OUT, MODEL_REQUESTS, Counters
from ..flow import Flow
from ..refusal import Refusal
from .reporter import Reporter


def refused_event(attempt: Event, refusal: Refusal) -> Event:
    return attempt._replace(
        verdict=Verdict.ERROR if refusal.status in (500, 502) else Verdict.DENY,
        reason=refusal.reason,
        rule=refusal.rule,
        detail=refusal.detail,
        address=refusal.address or attempt.address,
    )


def record_flow(reporter: Reporter, flow: Flow, refused: bool, ended: Reason | None) -> None:
    """What it moved, and why Guard `ended` it. A refusal has an event of its own."""
    quota, (host, port, _) = flow.quota, flow.to
    if not quota.admitted:
        return
    if quota.bytes_in or quota.bytes_out or not refused:
        reporter.transfer((host, port, flow.status, flow.model), quota.bytes_in, quota.bytes_out, flow.spent)
    if ended:
        reporter.record(Event(Kind.TRANSFER, Verdict.DENY, ended, host, port))


def usage(counters: Counters, revision: Revision) -> Usage:
    cells, budget = counters.cells, revision.budget
    tokens = counters.tokens(budget.per if budget else "day", datetime.now(UTC).date())
    return Usage(cells[BYTES_IN], cells[BYTES_OUT], cells[MODEL_REQUESTS], tokens, counters.active)
