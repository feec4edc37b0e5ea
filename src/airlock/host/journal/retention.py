"""Pruning the oldest segment, so that a guest can flood away neither the host's records nor what it reached and spent.

The host's records move to the `.kept` file, and Guard's are added to the sums in the `.totals` file. Both are named by
the new floor, and written before the anchor that holds their digests. Saving the anchor is thus the one step that
prunes: after a crash before it the old files still count, and the same segment is summed again from them.
"""

import dataclasses
from dataclasses import dataclass

from . import chain
from .host_events import EventType, HostEvent, is_alarm
from .store import Anchor, Store, digest

MIB = 1024 * 1024
# A flood causes these, so they must not crowd out the others.
_CAUSED_BY_FLOODS = (EventType.JOURNAL_PRUNED, EventType.BAD_EVENT)


@dataclass(frozen=True)
class Retention:
    segment_bytes: int = 8 * MIB
    segments: int = 16
    kept_bytes: int = 8 * MIB


@dataclass(frozen=True)
class Pruning:
    anchor: Anchor
    kept: bytes
    totals: bytes
    events: tuple[HostEvent, ...]


def plan(store: Store, anchor: Anchor, retention: Retention) -> Pruning | None:
    """What pruning the oldest segment would leave. Damage found on the way is noted, or it would go with the file."""
    numbers = [number for number in store.segments() if anchor.floor <= number <= anchor.head.segment]
    if len(numbers) <= retention.segments:
        return None
    oldest, floor = numbers[:2]
    kept = store.read_kept(anchor.floor)
    lines = store.segment(oldest).read_bytes().splitlines(keepends=True)
    with store.segment(floor).open("rb") as file:
        records = [chain.unseal(line) for line in (*lines, file.readline())]

    events, unbroken = [], _unbroken(anchor.floor, records)
    if digest(kept) != anchor.kept or not store.totals_are_intact(anchor) or not unbroken:
        events.append(HostEvent(EventType.JOURNAL_TAMPERED, f"the records before {floor} were not intact when pruned"))
    kept += b"".join(line for line, record in zip(lines, records, strict=False) if _is_hosts(record))
    cut = kept.find(b"\n", len(kept) - retention.kept_bytes) + 1 if len(kept) > retention.kept_bytes else 0
    dropped, kept = kept.count(b"\n", 0, cut), kept[cut:]
    totals = _totals(store, anchor, [record for record in records[:-1] if record], unbroken)
    detail = f"Guard's records before {floor} are gone"
    if dropped:
        detail += f", and so are the host's {dropped} oldest"
    events.append(HostEvent(EventType.JOURNAL_PRUNED, detail, subject=digest(kept)))
    moved = dataclasses.replace(
        anchor, floor=floor, kept=digest(kept), forgotten=anchor.forgotten + dropped, totals=digest(totals)
    )
    return Pruning(moved, kept, totals, tuple(events))


def sweep(store: Store, floor: int) -> None:
    """Delete what the saved anchor no longer refers to."""
    for number in store.segments():
        if number < floor:
            store.segment(number).unlink()
    for path in (*store.folder.glob("*.kept"), *store.folder.glob("*.totals")):
        if path not in (store.kept(floor), store.totals(floor)):
            path.unlink()


def _totals(store: Store, anchor: Anchor, records: list[chain.Record], unbroken: bool) -> bytes:
    """The sums with `records` added. What is lost by now is stored as a gap, or it would later pass for zero."""
    totals, whole = store.read_totals(anchor)
    if not unbroken or not records:
        totals.gap = max(totals.gap, chain.now())
    elif not whole:
        totals.gap = max(totals.gap, records[0]["time"])
    for record in records:
        totals.add(record)
        if is_alarm(record):
            totals.gap = max(totals.gap, record["time"])
    return totals.render()


def _unbroken(first: int, records: list[chain.Record | None]) -> bool:
    previous = None
    for seq, record in enumerate(records, first):
        if not record or record["seq"] != seq or previous not in (None, record["prev"]):
            return False
        previous = record["hash"]
    return True


def _is_hosts(record: chain.Record | None) -> bool:
    return record is not None and record["source"] != "guard" and record.get("reason") not in _CAUSED_BY_FLOODS
