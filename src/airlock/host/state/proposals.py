"""What guests have asked for. Nothing here changes a policy: `grants` does, when a person approves.

An id is random, and the entries and reason filed under it never change, so it means what its reader saw.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum

from airlock.host import files, layout
from airlock.host.journal import EventType, HostEvent, Journal
from airlock.host.state.store import Store
from airlock.library.policy import AllowRule, Revision, parse_allow_entry
from airlock.protocol.events import Event
from airlock.text import printable

MAX_PENDING = 20
MAX_PAST = 50


class ProposalState(StrEnum):
    PENDING = "pending"
    STALE = "stale"  # pending, but made against another policy than today's
    APPROVED = "approved"
    DENIED = "denied"
    REVOKED = "revoked"
    EXPIRED = "expired"


@dataclass(frozen=True)
class Proposal:
    id: str
    entries: tuple[str, ...]  # as the host parsed and spells them
    base_hash: str
    reason: str  # the guest's words, with control characters escaped
    time: float
    count: int = 1  # how often it was asked
    state: ProposalState = ProposalState.PENDING
    decided_by: str = ""
    seconds: int | None = None  # how long it was approved for

    @property
    def rules(self) -> tuple[AllowRule, ...]:
        return tuple(map(parse_allow_entry, self.entries))


@dataclass(frozen=True)
class Proposals:
    proposals: tuple[Proposal, ...]


def read(store: Store, revision: Revision | None = None) -> list[Proposal]:
    """Oldest first, each in the state that the revision in force gives it."""
    revision = revision or store.revision()
    return [replace(proposal, state=_state_of(proposal, revision)) for proposal in _load(store)]


def receive(store: Store, events: Iterable[Event]) -> None:
    """File what Guard reports. What does not parse, is out of date or finds no room is left in the journal alone."""
    revision, filed = store.revision(), []
    with _editing(store) as by_id:
        for event in events:
            entries = _parsed(event.entries)
            if entries and event.base_hash == revision.base_hash and not revision.provisioning:
                asked = Proposal(_new_id(), entries, event.base_hash, printable(event.detail), time.time(), event.count)
                filed += [asked] if _file(by_id, asked, revision) else []
        current = (ProposalState.PENDING, ProposalState.APPROVED)
        past = [each for each in by_id.values() if _state_of(each, revision) not in current]
        for proposal in past[:-MAX_PAST]:
            del by_id[proposal.id]
    if proposed := [HostEvent(EventType.PROPOSED, subject=each.id, entries=each.entries) for each in filed]:
        Journal.of(store.paths).append("watchdog", *proposed)


def save_decision(store: Store, proposal: Proposal) -> None:
    with _editing(store) as by_id:
        by_id[proposal.id] = proposal


def rebuild(store: Store, revision: Revision) -> None:
    """In place of a file that is lost: a proposal for each grant, so that it is still listed and can be revoked."""
    approved = Proposal("", (), revision.base_hash, "", time.time(), state=ProposalState.APPROVED)
    granted = (
        replace(approved, id=grant.id, entries=tuple(map(str, grant.rules)), decided_by=grant.approved_by)
        for grant in revision.grants
    )
    files.save(store.paths.proposals, Proposals(tuple(granted)))


def _file(by_id: dict[str, Proposal], asked: Proposal, revision: Revision) -> bool:
    """Whether it is new. A repeat is only counted, also after a denial, so that nagging gains a guest nothing."""
    for known in by_id.values():
        is_live = _state_of(known, revision) not in (ProposalState.REVOKED, ProposalState.EXPIRED)
        if is_live and (known.entries, known.base_hash) == (asked.entries, asked.base_hash):
            by_id[known.id] = replace(known, count=known.count + asked.count)
            return False
    if sum(_state_of(known, revision) is ProposalState.PENDING for known in by_id.values()) >= MAX_PENDING:
        return False
    by_id[asked.id] = asked
    return True


def _state_of(proposal: Proposal, revision: Revision) -> ProposalState:
    """The revision alone says what is granted, so no crash between two writes makes this claim otherwise."""
    if any(grant.id == proposal.id for grant in revision.grants):
        return ProposalState.APPROVED
    if proposal.state is ProposalState.APPROVED:
        return ProposalState.EXPIRED
    if proposal.state is ProposalState.PENDING and proposal.base_hash != revision.base_hash:
        return ProposalState.STALE
    return proposal.state


def _parsed(entries: Iterable[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted({str(parse_allow_entry(entry)) for entry in entries}))
    except ValueError:
        return ()


def _new_id() -> str:
    return f"p-{secrets.token_hex(6)}"  # the letter keeps YAML and surveys from reading a number


def _load(store: Store) -> tuple[Proposal, ...]:
    return (files.load(store.paths.proposals, Proposals) or Proposals(())).proposals


@contextmanager
def _editing(store: Store) -> Iterator[dict[str, Proposal]]:
    """Under a lock of its own: the watchdog cannot wait for the sandbox's, which a long installation may hold."""
    with files.locked(layout.RUN / f".{store.name}.proposals.lock"):
        by_id = {proposal.id: proposal for proposal in _load(store)}
        yield by_id
        if store.paths.exists():
            files.save(store.paths.proposals, Proposals(tuple(by_id.values())))
