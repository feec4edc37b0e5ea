"""Pruning the oldest segment. The host's own records in it are kept, so a guest cannot flood them away."""

import dataclasses
import hashlib
from dataclasses import dataclass

from . import chain
from .host_events import EventType, HostEvent
from .store import Anchor, Store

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

    events = []
    if _digest(kept) != anchor.kept or not _unbroken(anchor.floor, records):
        events.append(HostEvent(EventType.JOURNAL_TAMPERED, f"the records before {floor} were not intact when pruned"))
    kept += b"".join(line for line, record in zip(lines, records, strict=False) if _is_hosts(record))
    cut = kept.find(b"\n", len(kept) - retention.kept_bytes) + 1 if len(kept) > retention.kept_bytes else 0
    dropped, kept = kept.count(b"\n", 0, cut), kept[cut:]
    detail = f"Guard's records before {floor} are gone"
    if dropped:
        detail += f", and so are the host's {dropped} oldest"
    events.append(HostEvent(EventType.JOURNAL_PRUNED, detail, subject=_digest(kept)))
    moved = dataclasses.replace(anchor, floor=floor, kept=_digest(kept), forgotten=anchor.forgotten + dropped)
    return Pruning(moved, kept, tuple(events))


def sweep(store: Store, floor: int) -> None:
    """Delete what the saved anchor no longer refers to."""
    for number in store.segments():
        if number < floor:
            store.segment(number).unlink()
    for path in store.folder.glob("*.kept"):
        if path != store.kept(floor):
            path.unlink()


def _unbroken(first: int, records: list[chain.Record | None]) -> bool:
    previous = None
    for seq, record in enumerate(records, first):
        if not record or record["seq"] != seq or previous not in (None, record["prev"]):
            return False
        previous = record["hash"]
    return True


def _is_hosts(record: chain.Record | None) -> bool:
    return record is not None and record["source"] != "guard" and record.get("reason") not in _CAUSED_BY_FLOODS


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
