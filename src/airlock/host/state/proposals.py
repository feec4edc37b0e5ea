"""What guests have asked for. Nothing here changes a policy: `grants` does, when a person approves.

An id means what its reader saw. It is random, the entries and reason filed under it never change, and its gains can
only shrink. So a proposal outlives a change of policy, unless it would then gain something new: `refresh` files such a
one again under a new id, which has to be read before it can be approved.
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
from airlock.library.compiler import INTERCEPTION, beyond
from airlock.library.policy import AllowRule, Decider, Grant, HostNetwork, Revision, hosts, parse_allow_entry
from airlock.protocol.events import Event
from airlock.text import printable

MAX_PENDING = 20
MAX_PAST = 50


class ProposalState(StrEnum):
    PENDING = "pending"
    STALE = "stale"  # another took its place: itself with new gains, or a grant that covers it
    APPROVED = "approved"
    DENIED = "denied"
    REVOKED = "revoked"
    EXPIRED = "expired"


CURRENT = (ProposalState.PENDING, ProposalState.APPROVED)
_LIVE = (*CURRENT, ProposalState.DENIED)


@dataclass(frozen=True)
class Proposal:
    id: str
    entries: tuple[str, ...]  # as the host parsed and spells them
    base_hash: str  # of the policy at that time
    reason: str  # the guest's words, with control characters escaped
    time: float
    count: int = 1  # how often it was asked
    state: ProposalState = ProposalState.PENDING
    decided_by: str = ""
    seconds: int | None = None  # how long it was approved for
    gains: tuple[str, ...] | None = None  # the most that approving it may give; None is all that `base_hash` gave it
    asked_by: str = ""  # who ran `airlock allow`, if no guest asked
    successor: str = ""  # the id that took the place of a stale one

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


def gains(rules: tuple[AllowRule, ...], revision: Revision) -> tuple[str, ...]:
    """Over the policy alone, since other grants and an open window can end."""
    wanted = hosts.index_of(rule.domain for rule in rules)
    above = {pattern for rule in rules for pattern in hosts.covering(rule.domain)}
    # Rules for other hosts change no answer, and there may be thousands.
    related = tuple(rule for rule in revision.policy.egress if rule.host in above or wanted.find(rule.host))
    without = replace(revision, policy=replace(revision.policy, egress=related), grants=(), opened=None)
    with_them = replace(without, grants=(Grant("", rules, ""),))
    found = beyond(Decider(with_them, HostNetwork()), Decider(without, HostNetwork()))
    return tuple(f"{each.topic}: {each.text}" for each in found)


def new(rules: Iterable[AllowRule], revision: Revision, reason: str = "", asked_by: str = "") -> Proposal:
    """Not filed yet, and with no gains worked out."""
    entries = tuple(sorted(set(map(str, rules))))
    return Proposal(_new_id(), entries, revision.base_hash, printable(reason), time.time(), asked_by=asked_by)


def receive(store: Store, events: Iterable[Event]) -> None:
    """File what Guard reports. What does not parse or finds no room is left in the journal alone."""
    revision, filed = store.revision(), []
    with _editing(store) as by_id:
        for event in events:
            if (rules := _parsed(event.entries)) and not revision.provisioning:
                asked = replace(new(rules, revision, event.detail), count=event.count)
                filed += [asked] if _file(by_id, asked, revision) else []
    _journal(store, filed)


def refresh(store: Store, revision: Revision, proposal: Proposal) -> Proposal:
    """Work out the gains of one that is pending or denied again. Gives it as it then is, which may be stale."""
    now = gains(proposal.rules, revision)
    if now == proposal.gains or revision.provisioning:
        return proposal
    filed = []
    with _editing(store) as by_id:
        known = by_id.get(proposal.id, proposal)
        if known.state is not proposal.state:  # somebody else was first
            return known
        if _means_no_more(known, now, revision):
            known = replace(known, gains=now)
        else:
            filed = [replace(known, id=_new_id(), gains=now)]
            by_id[filed[0].id] = filed[0]
            known = replace(known, state=ProposalState.STALE, successor=filed[0].id)
        by_id[known.id] = known
    _journal(store, filed, f"in place of {proposal.id}, since a change of policy gave it new gains")
    return known


def retire_covered(store: Store, granted: Proposal) -> None:
    """What asks for no more than this grant gives waits no longer."""
    given = hosts.HostIndex((rule.domain, port, rule) for rule in granted.rules for port in rule.ports or (None,))
    with _editing(store) as by_id:
        for each in list(by_id.values()):
            covered = all(given.find(rule.domain, port) for rule in each.rules for port in rule.ports or (None,))
            if covered and each.state is ProposalState.PENDING and each.id != granted.id:
                by_id[each.id] = replace(each, state=ProposalState.STALE, successor=granted.id)


def live_twin(known: Iterable[Proposal], asked: Proposal) -> Proposal | None:
    """The one that `asked` repeats."""
    return next((each for each in known if each.entries == asked.entries and each.state in _LIVE), None)


def save(store: Store, proposal: Proposal) -> None:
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
    known = [replace(each, state=_state_of(each, revision)) for each in by_id.values()]
    if twin := live_twin(known, asked):
        by_id[twin.id] = replace(by_id[twin.id], count=twin.count + asked.count)
        return False
    if sum(each.state is ProposalState.PENDING for each in known) >= MAX_PENDING:
        return False
    by_id[asked.id] = replace(asked, gains=gains(asked.rules, revision))
    return True


def _means_no_more(proposal: Proposal, now: tuple[str, ...], revision: Revision) -> bool:
    """A host that was to be inspected, and would now be a tunnel, has fewer lines and yet gains more."""
    if proposal.gains is None:
        return proposal.base_hash == revision.base_hash
    is_read_less = any(gain.startswith(INTERCEPTION) for gain in set(proposal.gains) - set(now))
    return not now or (set(now) <= set(proposal.gains) and not is_read_less)


def _journal(store: Store, filed: list[Proposal], detail: str = "") -> None:
    if proposed := [HostEvent(EventType.PROPOSED, detail, subject=each.id, entries=each.entries) for each in filed]:
        Journal.of(store.paths).append("watchdog", *proposed)


def _state_of(proposal: Proposal, revision: Revision) -> ProposalState:
    """The revision alone says what is granted, so no crash between two writes makes this claim otherwise."""
    if any(grant.id == proposal.id for grant in revision.grants):
        return ProposalState.APPROVED
    if proposal.state is ProposalState.APPROVED:
        return ProposalState.EXPIRED
    return proposal.state


def _parsed(entries: Iterable[str]) -> tuple[AllowRule, ...]:
    try:
        return tuple(map(parse_allow_entry, entries))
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
        by_id, revision = {proposal.id: proposal for proposal in _load(store)}, store.revision()
        past = [each for each in by_id.values() if _state_of(each, revision) not in CURRENT]
        for proposal in past[:-MAX_PAST]:
            del by_id[proposal.id]
        yield by_id
        if store.paths.exists():
            files.save(store.paths.proposals, Proposals(tuple(by_id.values())))
