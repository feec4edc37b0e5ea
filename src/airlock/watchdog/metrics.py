"""Prometheus metrics, as a textfile for node_exporter. Every label is a sandbox's name or from a closed list."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from airlock.host import files, layout
from airlock.host.journal import EventType, HostEvent
from airlock.library.policy import Reason, Revision
from airlock.protocol.control import Usage
from airlock.protocol.events import Event, Kind, Verdict

INTERVAL = 5  # seconds between writes

FAMILIES = {
    "airlock_watchdog_last_write_timestamp_seconds": "When the watchdog last wrote this file.",
    "airlock_lease_open": "Whether the sandbox holds a lease, and so can pass traffic.",
    "airlock_quarantined": "Whether the sandbox is quarantined or paused.",
    "airlock_decisions_total": "Guard's decisions since the watchdog started.",
    "airlock_host_records_total": "What the watchdog journalled for the sandbox since it started.",
    "airlock_sent_bytes_total": "Bytes from the guest, over the sandbox's life.",
    "airlock_received_bytes_total": "Bytes to the guest, over the sandbox's life.",
    "airlock_model_requests_total": "Requests to the model, over the sandbox's life.",
    "airlock_tokens": "Model tokens spent in the budget's current day or month.",
    "airlock_flows": "Connections and requests that are open.",
    "airlock_budget_used_ratio": "How much of each budget that is set has been spent.",
}
_REASONS = frozenset(Reason)
# A series that first appears at 1 is invisible to increase(), so those that are worth an alert start at 0.
_ALERTING = (
    EventType.LEASE_CUT,
    EventType.REPAIRED,
    EventType.JOURNAL_TAMPERED,
    EventType.THRESHOLD_EXCEEDED,
    EventType.WATCHER_FLAGGED,
    EventType.WATCHER_FAILED,
)

Sample = tuple[str, Mapping[str, str], float]


@dataclass
class Metrics:
    """One sandbox's figures. The watchdog counts what it journals, and keeps the other fields current."""

    name: str
    leased: bool = False
    quarantined: bool = False
    usage: Usage | None = None
    revision: Revision | None = None
    _decisions: Counter[tuple[Kind, Verdict, str]] = field(default_factory=Counter)
    _host_events: Counter[EventType] = field(default_factory=lambda: Counter(dict.fromkeys(_ALERTING, 0)))

    def count(self, entries: Iterable[Event | HostEvent]) -> None:
        for entry in entries:
            if isinstance(entry, HostEvent):
                self._host_events[entry.reason] += 1
            elif entry.kind is not Kind.TRANSFER or entry.verdict is not Verdict.ALLOW:
                self._decisions[entry.kind, entry.verdict, entry.reason if entry.reason in _REASONS else ""] += (
                    entry.count
                )

    def samples(self) -> Iterator[Sample]:
        yield "airlock_lease_open", {}, int(self.leased)
        yield "airlock_quarantined", {}, int(self.quarantined)
        for (kind, verdict, reason), count in self._decisions.items():
            yield "airlock_decisions_total", {"kind": kind, "verdict": verdict, "reason": reason}, count
        for reason, count in self._host_events.items():
            yield "airlock_host_records_total", {"reason": reason}, count
        if self.usage is None:
            return  # zeros would read as a reset of the counters
        yield "airlock_sent_bytes_total", {}, self.usage.bytes_out
        yield "airlock_received_bytes_total", {}, self.usage.bytes_in
        yield "airlock_model_requests_total", {}, self.usage.model_requests
        yield "airlock_tokens", {}, self.usage.tokens
        yield "airlock_flows", {}, self.usage.flows
        for name, limit in (budgets(self.revision) if self.revision else {}).items():
            yield "airlock_budget_used_ratio", {"budget": name}, getattr(self.usage, name) / limit if limit else 1


def budgets(revision: Revision) -> dict[str, int]:
    """The limits that are set on totals, by the name of the field of Usage that each one bounds."""
    limits = {
        "tokens": revision.budget.tokens if revision.budget else None,
        "model_requests": revision.max_model_requests,
        "bytes_out": revision.limits.bytes_out,
        "bytes_in": revision.limits.bytes_in,
    }
    return {name: limit for name, limit in limits.items() if limit is not None}


def render(sandboxes: Iterable[Metrics]) -> str:
    lines = {
        name: [f"# HELP {name} {text}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
        for name, text in FAMILIES.items()
    }
    stamp = "airlock_watchdog_last_write_timestamp_seconds"
    lines[stamp].append(f"{stamp} {time.time():.0f}")
    for sandbox in sandboxes:
        for name, labels, value in sandbox.samples():
            pairs = ",".join(f'{key}="{text}"' for key, text in {"sandbox": sandbox.name, **labels}.items())
            lines[name].append(f"{name}{{{pairs}}} {value}")
    return "".join(f"{line}\n" for family in lines.values() for line in family)


def write(text: str) -> None:
    files.write(layout.RUN / "airlock.prom", text, 0o644)
