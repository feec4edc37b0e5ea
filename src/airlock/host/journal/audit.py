"""Checking a whole journal against its chain and its anchor. It changes nothing."""

import contextlib
import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import chain
from .chain import Record
from .host_events import is_alarm
from .store import Anchor, Store, digest

MAX_FINDINGS = 100


class Fault(enum.StrEnum):
    EDITED = "edited"
    DROPPED = "dropped"
    REORDERED = "reordered"
    CUT_OFF = "cut_off"
    UNANCHORED = "unanchored"
    TAMPERED = "tampered"  # a writer noticed it at the time


@dataclass(frozen=True)
class Finding:
    fault: Fault
    seq: int
    message: str


@dataclass(frozen=True)
class Audit:
    findings: tuple[Finding, ...]
    records: int  # how many were checked
    seq: int  # the last of them
    hash: str
    complete_from: int  # before this, only the host's records and the totals of Guard's are kept
    forgotten: int  # the host's records that retention dropped too


def audit(folder: Path, anchor_path: Path) -> Audit:
    store = Store(folder, anchor_path)
    while True:
        anchor = store.anchor()
        result = _audit(store, anchor)
        if not anchor or (store.anchor() or anchor).floor == anchor.floor:  # or else it was pruned meanwhile
            return result


def _audit(store: Store, anchor: Anchor | None) -> Audit:
    numbers = store.segments() if store.folder.exists() else []
    walk = _Walk(anchor or Anchor(floor=min(numbers, default=1)))
    if anchor is None:
        walk.find(Fault.UNANCHORED, 0, f"{store.anchor_path} is missing or mangled, so a cut-off tail would not show")
    else:
        walk.check_kept(store.read_kept(anchor.floor))
        if not store.totals_are_intact(anchor):
            walk.find(Fault.EDITED, 0, f"the totals of Guard's records before {anchor.floor} were changed or removed")
    walk.check(_lines(store, [number for number in numbers if number >= walk.anchor.floor]))
    findings = tuple(sorted(walk.findings, key=lambda finding: finding.seq))
    return Audit(findings, walk.records, walk.seq, walk.hash, walk.anchor.floor, walk.anchor.forgotten)


def _lines(store: Store, numbers: list[int]) -> Iterator[bytes]:
    for number in numbers:
        with contextlib.suppress(FileNotFoundError), store.segment(number).open("rb") as file:
            yield from file


class _Walk:
    def __init__(self, anchor: Anchor) -> None:
        self.anchor = anchor
        self.findings: list[Finding] = []
        self.records = 0
        self.seq = anchor.floor - 1
        self.hash = chain.GENESIS if anchor.floor == 1 else ""
        self._unread = 0  # lines since the last good record that fail their hash
        self._gaps: list[range] = []
        self._late: set[int] = set()

    def find(self, fault: Fault, seq: int, message: str) -> None:
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(Finding(fault, seq, message))

    def check_kept(self, content: bytes) -> None:
        if digest(content) != self.anchor.kept:
            self.find(Fault.EDITED, 0, f"the host's records from before {self.anchor.floor} were changed or removed")
        for record in filter(None, map(chain.unseal, content.splitlines(keepends=True))):
            self._count(record)

    def check(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if record := chain.unseal(line):
                self._count(record)
                self._follow(record)
            elif chain.is_torn(line) and self.seq + self._unread >= self.anchor.head.seq:
                break  # being written, or left by a crash: the next writer removes it
            else:
                self._unread += 1
                seq = self.seq + self._unread
                is_whole = line.endswith(b"\n")
                fault, what = (Fault.EDITED, "fails its hash") if is_whole else (Fault.CUT_OFF, "has no end")
                self.find(fault, seq, f"the line in the place of record {seq} {what}")
        self._missing(Fault.CUT_OFF, range(self.seq + self._unread + 1, self.anchor.head.seq + 1))
        for gap in self._gaps:
            if len(gap) > sum(seq in gap for seq in self._late):
                self._missing(Fault.DROPPED, gap)

    def _count(self, record: Record) -> None:
        self.records += 1
        if is_alarm(record):
            self.find(Fault.TAMPERED, record["seq"], f"noticed at {record['time']}: {record.get('detail')}")

    def _follow(self, record: Record) -> None:
        seq = record["seq"]
        if seq <= self.seq:
            self._late.add(seq)
            self.find(Fault.REORDERED, seq, f"record {seq} comes after record {self.seq}")
            return
        gap = range(self.seq + self._unread + 1, seq)
        if is_alarm(record):
            self._missing(Fault.CUT_OFF, gap)
        elif gap:
            self._gaps.append(gap)
        elif seq == self.seq + 1 and self.hash not in ("", record["prev"]):
            self.find(Fault.EDITED, self.seq, f"record {self.seq} is not the one that record {seq} was chained to")
        if seq == self.anchor.head.seq and record["hash"] != self.anchor.head.hash:
            self.find(Fault.EDITED, seq, f"the chain up to record {seq} was rewritten: it differs from the anchor")
        self.seq, self.hash, self._unread = seq, record["hash"], 0

    def _missing(self, fault: Fault, gap: range) -> None:
        if gap:
            which = f"record {gap[0]} is" if len(gap) == 1 else f"records {gap[0]} to {gap[-1]} are"
            self.find(fault, gap[0], f"{which} missing")
