"""Finding the end of the chain from a head that is trusted, since other processes append too."""

from dataclasses import dataclass

from . import chain
from .chain import Head
from .host_events import is_alarm
from .store import Store


@dataclass(frozen=True)
class Tail:
    head: Head
    torn: bool = False  # a crash left debris after the head
    damage: str = ""  # what no crash explains


def find(store: Store, trusted: Head) -> Tail:
    tail = _walk(store, trusted)
    for number in store.segments():
        if number <= trusted.segment:
            continue
        if number == tail.head.seq + 1 and not tail.damage and not tail.torn:
            tail = _walk(store, tail.head.in_next_segment())
        elif restart := _restart(store, number):
            tail = _walk(store, restart)
        else:
            tail = Tail(tail.head, damage=tail.damage or f"{store.segment(number).name} does not continue the chain")
    return tail


def fresh_segment(store: Store, head: Head) -> Head:
    """Where to go on after damage: past every file and record, so that the damaged ones stay as they were found."""
    number = max(head.seq, head.segment) + 1
    for last in store.segments()[-1:]:
        number = max(number, last + max(1, store.segment(last).read_bytes().count(b"\n")))
    return Head(number - 1, head.hash, number)


def _walk(store: Store, head: Head) -> Tail:
    path = store.segment(head.segment)
    try:
        file = path.open("r+b")  # a segment that cannot be written fails here, before there is something to record
    except FileNotFoundError:
        return Tail(head, damage=f"{path.name} was removed" if head.seq else "")
    with file:
        file.seek(head.start)
        if head.end and (chain.unseal(file.readline()) or {}).get("hash") != head.hash:
            return Tail(head, damage=f"record {head.seq} was cut off, moved or changed")
        for line in file:
            if chain.is_torn(line):
                return Tail(head, torn=True)
            if not (record := chain.unseal(line)) or not head.precedes(record):
                return Tail(head, damage=f"what follows record {head.seq} does not continue the chain")
            head = head.after(line)
    return Tail(head)


def _restart(store: Store, number: int) -> Head | None:
    """The start of a segment with which another writer has already recorded damage."""
    with store.segment(number).open("rb") as file:
        record = chain.unseal(file.readline())
    return Head(number - 1, record["prev"], number) if record and is_alarm(record) else None
