"""Removing a sandbox refills nothing: a user's new one starts from what their removed ones have spent.

That is counted for each template, since each has its own limits. Bytes, model requests and a day's tokens count on the
UTC day on which they were spent, and a month's tokens for the rest of that month. A removed sandbox is listed with what
it spent itself, and under its own id, so neither a chain of removals nor one that is taken up again counts twice.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from airlock.host import files, layout
from airlock.host.files import Damaged
from airlock.host.operations import spending
from airlock.host.owner import Owner
from airlock.host.state.origin import Spent
from airlock.host.state.store import Store
from airlock.library.policy import Revision
from airlock.protocol.guard_state import Totals


@dataclass(frozen=True)
class _Removed:
    template: str
    spent: Spent


@dataclass(frozen=True)
class _Ledger:
    removed: Mapping[str, _Removed] = field(default_factory=dict)  # by the id of its origin


def host_documents() -> dict[Path, type]:
    return dict.fromkeys(layout.STATE.glob("removed/[!.]*.json"), _Ledger)


def inherited(user: Owner, template: str) -> Spent:
    """What the user's next sandbox of this template starts from."""
    still = (_still_counts(each.spent) for each in _load(user).removed.values() if each.template == template)
    return Spent(spending.today().isoformat(), _sum(still))


def bequeath(store: Store) -> None:
    """As a sandbox is removed, once its Guard has stopped."""
    record = files.unless_damaged(store.find_record)
    if not (record and record.origin):
        return
    with files.locked(layout.RUN / f".removed.{record.owner.uid}.lock"):
        # A ledger that is lost lets its user make no sandbox, so there is nothing to refill.
        ledger = files.unless_damaged(lambda: _load(record.owner))
        if not ledger or (record.origin.id in ledger.removed and not store.paths.spent.exists()):
            return
        own = spending.own_today(store.paths, record, files.unless_damaged(store.revision) or Revision())
        spent = _Removed(record.origin.template, Spent(spending.today().isoformat(), own))
        listed = {**ledger.removed, record.origin.id: spent}
        kept = {key: each for key, each in listed.items() if _still_counts(each.spent) != Totals()}
        if kept != ledger.removed:
            files.save(_path(record.owner), _Ledger(kept))


def _still_counts(spent: Spent) -> Totals:
    totals = spending.as_of_today(spent)
    return totals if spent.day == spending.today().isoformat() else Totals(tokens_this_month=totals.tokens_this_month)


def _sum(parts: Iterable[Totals]) -> Totals:
    return Totals(**sum((Counter(asdict(part)) for part in parts), Counter[str]()))


def _path(user: Owner) -> Path:
    return layout.STATE / "removed" / f"{user.uid}.json"


def _load(user: Owner) -> _Ledger:
    try:
        return files.load(_path(user), _Ledger) or _Ledger()
    except Damaged as damaged:
        cure = f"root can delete it and its .spare, which forgets what {user.name}'s removed sandboxes have spent"
        raise Damaged(damaged.path, damaged.fault, cure) from None
