"""`airlock report`: what every sandbox on this host did lately. playbooks/report.yml makes a page of it."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import click

from airlock.cli._output import json_option, print_listing
from airlock.host import layout
from airlock.host.journal import Audit, EventType, Reader, Record, audit
from airlock.host.journal.activity import MAX_ROWS, Activity, activity
from airlock.host.journal.history import History, sum_up
from airlock.host.journal.spending import total
from airlock.host.layout import SandboxPaths
from airlock.host.operations.status import statuses
from airlock.host.state import proposals
from airlock.host.state.proposals import Proposal
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.watchdog.metrics import budgets
from airlock.watchdog.review import progress_of

FORMAT = 1
MAX_RULES = 60


@dataclass(frozen=True)
class Budget:
    name: str
    spent: int | None  # None while Guard is not running
    limit: int


@dataclass(frozen=True)
class Incident:
    time: str
    cause: str
    report: str  # a path; a pause has none


@dataclass(frozen=True)
class Summary:
    name: str
    audit: Audit
    activity: Activity
    pruned: bool  # whether retention reaches into the period
    gap: str  # the time up to which records of the period may be lost, even to the totals
    incidents: tuple[Incident, ...]
    state: str = "removed"
    detail: str = ""
    owner: str = ""
    hash: str = ""
    allows: tuple[str, ...] = ()
    budgets: tuple[Budget, ...] = ()
    proposals: tuple[Proposal, ...] = ()


@click.command()
@click.option("--hours", type=click.IntRange(1, 24 * 366), default=24, show_default=True, help="How far back to look.")
@json_option
def report(hours: int, as_json: bool) -> None:
    """Sum up what each sandbox did, including those that were removed meanwhile."""
    end = datetime.now(UTC)
    start = end - timedelta(hours=hours)
    summaries = list(_summaries(start, end))
    found = {"format": FORMAT, "start": start.isoformat(), "end": end.isoformat(), "sandboxes": summaries}
    header = ("NAME", "STATE", "JOURNAL", "ALLOWED", "DENIED", "INCIDENTS", "TOKENS")
    print_listing(as_json, found, header, map(_row, summaries))


def _row(each: Summary) -> tuple[object, ...]:
    journal = "NOT INTACT" if each.audit.findings else "intact"
    counts = each.activity.allowed, sum(each.activity.denials), len(each.incidents)
    tokens = total(each.activity.tokens).total
    return each.name, each.state, journal, *counts, f"{tokens} or more" if each.gap else tokens


def _summaries(start: datetime, end: datetime) -> Iterator[Summary]:
    present = {paths.name for paths in layout.sandboxes()}
    lately = {path.parent.name for path in layout.LOGS.glob("*/*.jsonl") if path.stat().st_mtime >= start.timestamp()}
    for paths in map(SandboxPaths, sorted(present | lately)):
        summary = _from_journal(paths, start, end)
        try:
            yield _with_status(paths, summary) if paths.name in present else summary
        except Failure as failure:  # one damaged sandbox must not hide the others
            yield dataclasses.replace(summary, state="unknown", detail=str(failure))


def _from_journal(paths: SandboxPaths, start: datetime, end: datetime) -> Summary:
    checked = audit(paths.journal, paths.journal_anchor)
    oldest = next(Reader(paths.journal, checked.complete_from - 1).read(), None)
    pruned = checked.complete_from > 1 and oldest is not None and datetime.fromisoformat(oldest["time"]) > start
    incidents: list[Incident] = []

    def records(history: History) -> Iterator[Record]:
        incidents.clear()
        for record in history.records():
            stopping = record["source"] != "guard" and record["reason"] in (EventType.QUARANTINED, EventType.PAUSED)
            if stopping and datetime.fromisoformat(record["time"]) >= start:
                path = paths.incidents / f"{record.get('subject')}.txt"
                incidents.append(Incident(record["time"], record.get("detail", ""), str(path) if path.exists() else ""))
            yield record

    def summary(history: History) -> Summary:
        found = activity(records(history), start, end, history.pruned)
        return Summary(paths.name, checked, found, pruned, history.recent_gap(), tuple(incidents[-MAX_ROWS:]))

    return sum_up(paths, start.date(), summary)


def _with_status(paths: SandboxPaths, summary: Summary) -> Summary:
    (status,), store = statuses([paths]), Store(paths)
    revision, watcher = store.revision(), store.record().sandbox.guard.watcher
    rules = [str(rule) for rule in (*revision.policy.egress, *revision.granted)]
    if len(rules) > MAX_RULES:
        rules[MAX_RULES:] = [f"and {len(rules) - MAX_RULES:,} more"]
    if revision.opened:
        rules.insert(0, f"anything within the boundary, until {datetime.fromtimestamp(revision.opened, UTC):%F %R}")
    spending = [Budget(name, getattr(status.usage, name, None), limit) for name, limit in budgets(revision).items()]
    if watcher:
        progress = progress_of(paths)
        spending.append(Budget("watcher_tokens", progress.tokens if progress else 0, watcher.tokens_per_day))
    return dataclasses.replace(
        summary,
        state=status.state,
        detail=status.cause,
        owner=status.owner,
        hash=status.hash,
        allows=tuple(rules),
        budgets=tuple(spending),
        proposals=tuple(proposals.read(store, revision)),
    )
