"""Working out again what a sandbox has spent, when Guard's `spent` file is lost. No total comes out lower than it was.

There are two witnesses. The watchdog has Guard's last answer, if the file was lost while the sandbox ran. The journal
has every transfer or its pruned sum, unless it was damaged, or Guard was killed in the middle of one. Each total is the
higher of the two. One that neither can vouch for counts as having reached its limit, if it has one. A sandbox that
`airlock run` made also counts what it inherited.
"""

from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, date, datetime

from airlock.host import files
from airlock.host.files import Damaged
from airlock.host.journal import EventType, HostEvent, Record
from airlock.host.journal.history import History, sum_up
from airlock.host.journal.totals import MAX_DAYS
from airlock.host.journal.wording import destination
from airlock.host.layout import SandboxPaths
from airlock.host.state import guard_files
from airlock.host.state import store as stores
from airlock.host.state.origin import Spent
from airlock.host.state.store import Store
from airlock.library.policy import Revision, hosts
from airlock.protocol.control import Usage
from airlock.protocol.guard_state import Totals

_FRESH_STARTS = (EventType.REMOVED, EventType.EXPIRED, EventType.SPENDING_RESET)
_NEVER = date.max.isoformat()
_BYTES = ("bytes_in", "bytes_out")
_TOKENS = {"day": "tokens_today", "month": "tokens_this_month"}


class _Tally:
    """What the journal shows, by the names of Totals' fields."""

    def __init__(self, model: str, start: str = "") -> None:
        day = today().isoformat()
        self._model, self._start, self._periods = model, start, {_TOKENS["day"]: day, _TOKENS["month"]: day[:7]}
        self.counted: Counter[str] = Counter()
        self._gaps: set[str] = set()
        self._unsettled: Counter[str] = Counter()  # requests to the model with no transfer

    def add(self, record: Record) -> None:
        if record["source"] != "guard" or record.get("verdict") != "allow":
            return
        periods = self._periods_at(record["time"])
        times = record.get("count", 1) if destination(record) == self._model else 0
        if record["kind"] == "request":
            self.counted["model_requests"] += times
            self._unsettled.update(dict.fromkeys(periods, times))
        elif record["kind"] == "transfer":
            self.counted.update({name: record.get(name, 0) for name in _BYTES})
            self.counted.update(dict.fromkeys(periods, record.get("tokens", 0)))
            self._unsettled.subtract(dict.fromkeys(periods, times))
            if record.get("tokens") and not times:  # the model was at another host then
                self._gaps.add("model_requests")

    def add_pruned(self, history: History, before: str) -> None:
        """The day of a fresh start counts whole. Sums do not show whether each request was settled."""
        for row in (row for row in history.pruned.reached.rows() if self._start <= row.last < before):
            self.counted.update({name: row.sums.get(name, 0) for name in _BYTES})
            if row.name == self._model:
                self.counted["model_requests"] += row.sums.get("count", 0)
                self._gaps.update(self._periods_at(row.last))
        for row in (row for row in history.pruned.tokens.rows() if row.last >= self._start):
            self.counted.update(dict.fromkeys(self._periods_at(row.last), row.sums.get("tokens", 0)))
        days = history.pruned.reached.tallies
        if (gap := max(history.gap, min(days) if len(days) >= MAX_DAYS else "")) > self._start:
            self._gaps.update((*_BYTES, "model_requests", *self._periods_at(gap)))

    def _periods_at(self, time: str) -> list[str]:
        return [name for name, start in self._periods.items() if time >= start]

    def unknown(self) -> set[str]:
        return self._gaps | set(+self._unsettled)


def today() -> date:
    return datetime.now(UTC).date()


def as_of_today(spent: Spent) -> Totals:
    """Without the tokens of a period that is over."""
    totals, day = spent.totals, today().isoformat()
    is_today, is_this_month = spent.day >= day, spent.day >= day[:7]
    return replace(
        totals, tokens_today=totals.tokens_today * is_today, tokens_this_month=totals.tokens_this_month * is_this_month
    )


def own_today(paths: SandboxPaths, record: stores.Record, revision: Revision) -> Totals:
    """What it has spent itself: its tokens of today and of this month, and today's part of the rest.

    A gap in the journal makes that more, and never less.
    """
    spent = files.unless_damaged(lambda: guard_files.read_spent(paths)) or recount(paths, revision, None)[0]
    own = Counter(asdict(spent)) - _inherited(record)
    if datetime.fromtimestamp(record.created, UTC).date() < today():
        earlier = _read_journal(paths, revision, before=today().isoformat()).counted
        own -= Counter({name: earlier[name] for name in (*_BYTES, "model_requests")})
    return Totals(**own)


def recount(paths: SandboxPaths, revision: Revision, last_seen: Usage | None) -> tuple[Totals, list[str]]:
    """The totals, and the names of the limits that count as used up."""
    tally, budget = _read_journal(paths, revision), revision.budget
    tally.counted += _inherited(files.unless_damaged(Store(paths).find_record))
    tokens = _TOKENS[budget.per if budget else "day"]
    limits = {
        "bytes_in": ("bytes_in", revision.limits.bytes_in),
        "bytes_out": ("bytes_out", revision.limits.bytes_out),
        "model_requests": ("max_model_requests", revision.max_model_requests),
        tokens: ("budget", budget.tokens if budget else None),
    }
    if last_seen:
        seen = (last_seen.bytes_in, last_seen.bytes_out, last_seen.model_requests, last_seen.tokens)
        return Totals(**tally.counted | Counter(dict(zip(limits, seen, strict=True)))), []
    used_up = {name: limit for name, (_, limit) in limits.items() if limit and name in tally.unknown()}
    return Totals(**tally.counted | Counter(used_up)), [limits[name][0] for name in used_up]


def begin(paths: SandboxPaths, revision: Revision) -> None:
    """Before a guest's first boot, with Guard stopped. A rebuilt one goes on from what its sandbox has spent."""
    try:
        guard_files.check(paths.spent)
    except Damaged:
        guard_files.write_spent(paths, recount(paths, revision, None)[0])
    guard_files.clear_names(paths)


def reset(store: Store, actor: str) -> None:
    store.log(HostEvent(EventType.SPENDING_RESET, actor=actor))
    guard_files.write_spent(store.paths, Totals())
    if (record := files.unless_damaged(store.find_record)) and record.origin:
        store.amend(origin=replace(record.origin, inherited=Spent()))


def _inherited(record: stores.Record | None) -> Counter[str]:
    return Counter(asdict(as_of_today(record.origin.inherited)) if record and record.origin else {})


def _read_journal(paths: SandboxPaths, revision: Revision, before: str = _NEVER) -> _Tally:
    """From the last fresh start: the journal outlasts a sandbox, and may tell of an earlier one of this name."""
    name = hosts.destination(model.host, model.port) if (model := revision.policy.model) else ""

    def summary(history: History) -> _Tally:
        tally = _Tally(name)
        for record in history.records():
            if record["source"] != "guard" and record.get("reason") in _FRESH_STARTS:
                tally = _Tally(name, record["time"])
            elif record["time"] < before:
                tally.add(record)
        tally.add_pruned(history, before)
        return tally

    return sum_up(paths, date.min, summary)
