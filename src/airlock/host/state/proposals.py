"""What guests have asked for. Nothing here changes a policy: `grants` does, when a person approves.

An id means what its reader saw. It is random, and the entries and reason filed under it never change. What they gain
depends on the policy as well. So while the part of the policy that bears on them is not as it was at the filing, the
proposal waits under a longer id, which ends in a digest of that part. Under one id, the gains are always the same.

The watchdog files proposals, so nothing here works out gains, which a guest can make slow. Reading writes nothing.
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
from airlock.library.policy import AllowRule, Revision, hosts, parse_allow_entry
from airlock.protocol.events import Event
from airlock.text import printable

MAX_PENDING = 20
MAX_PAST = 50

# Other grants and an open window can end, and no gain tells of the rest.
_NO_BEARING = ("grants", "opened", "timeout_ms", "max_model_requests", "budget", "dns_servers", "ports", "provisioning")


class ProposalState(StrEnum):
    PENDING = "pending"
    STALE = "stale"  # another took its place: itself under a changed policy, or a grant that covers it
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
    gains: tuple[str, ...] | None = None  # as `airlock allow` printed them
    asked_by: str = ""  # who ran `airlock allow`, if no guest asked
    successor: str = ""  # the id that took the place of a stale one
    basis: str = ""  # the digest of what bore on it when it was filed

    @property
    def rules(self) -> tuple[AllowRule, ...]:
        return tuple(map(parse_allow_entry, self.entries))


@dataclass(frozen=True)
class Proposals:
    proposals: tuple[Proposal, ...]


def read(store: Store, revision: Revision | None = None) -> list[Proposal]:
    """Oldest first, each with the state and the id that the revision in force gives it."""
    revision, found = revision or store.revision(), []
    for stored in _load(store):
        proposal = _settled(stored, revision)
        if proposal.state is ProposalState.PENDING and (now := id_under(proposal, revision)) != proposal.id:
            found += [replace(proposal, state=ProposalState.STALE, successor=now), replace(proposal, id=now)]
        else:
            found.append(proposal)
    return found


def bearing_on(rules: tuple[AllowRule, ...], revision: Revision) -> Revision:
    """All that the gains of these rules depend on."""
    wanted = hosts.index_of(rule.domain for rule in rules)
    above = {pattern for rule in rules for pattern in hosts.covering(rule.domain)}
    # Rules for other hosts change no answer, and there may be thousands.
    related = tuple(rule for rule in revision.policy.egress if rule.host in above or wanted.find(rule.host))
    policy = replace(revision.policy, egress=related, zones=None, limits=Revision().policy.limits)
    return replace(revision, policy=policy, **{name: getattr(Revision(), name) for name in _NO_BEARING})


def id_under(proposal: Proposal, revision: Revision) -> str:
    """The only id that may approve it under this revision."""
    basis = bearing_on(proposal.rules, revision).digest
    return _stem(proposal.id) + ("" if basis == proposal.basis else f"-{basis[-12:]}")


def new(rules: Iterable[AllowRule], revision: Revision, reason: str = "", asked_by: str = "") -> Proposal:
    """Not filed yet."""
    entries = tuple(sorted(set(map(str, rules))))
    asked = Proposal(_new_id(), entries, revision.base_hash, printable(reason), time.time(), asked_by=asked_by)
    return replace(asked, basis=bearing_on(asked.rules, revision).digest)


def receive(store: Store, events: Iterable[Event]) -> None:
    """File what Guard reports. What does not parse or finds no room is left in the journal alone."""
    revision, filed = store.revision(), []
    with _editing(store) as by_stem:
        for event in events:
            if (rules := _parsed(event.entries)) and not revision.provisioning:
                asked = replace(new(rules, revision, event.detail), count=event.count)
                filed += [asked] if _file(by_stem, asked) else []
    if proposed := [HostEvent(EventType.PROPOSED, subject=each.id, entries=each.entries) for each in filed]:
        Journal.of(store.paths).append("watchdog", *proposed)


def retire_covered(store: Store, granted: Proposal) -> None:
    """What asks for no more than this grant gives waits no longer."""
    given = hosts.HostIndex((rule.domain, port, rule) for rule in granted.rules for port in rule.ports or (None,))
    with _editing(store) as by_stem:
        for stem, each in list(by_stem.items()):
            covered = all(given.find(rule.domain, port) for rule in each.rules for port in rule.ports or (None,))
            if covered and each.state is ProposalState.PENDING:
                by_stem[stem] = replace(each, state=ProposalState.STALE, successor=granted.id)


def live_twin(known: Iterable[Proposal], asked: Proposal) -> Proposal | None:
    """The one that `asked` repeats."""
    return next((each for each in known if each.entries == asked.entries and each.state in _LIVE), None)


def save(store: Store, proposal: Proposal) -> None:
    with _editing(store) as by_stem:
        by_stem[_stem(proposal.id)] = proposal


def rebuild(store: Store, revision: Revision) -> None:
    """In place of a file that is lost: a proposal for each grant, so that it is still listed and can be revoked."""
    approved = Proposal("", (), revision.base_hash, "", time.time(), state=ProposalState.APPROVED)
    granted = (
        replace(approved, id=grant.id, entries=tuple(map(str, grant.rules)), decided_by=grant.approved_by)
        for grant in revision.grants
    )
    files.save(store.paths.proposals, Proposals(tuple(granted)))


def _file(by_stem: dict[str, Proposal], asked: Proposal) -> bool:
    """Whether it is new. A repeat is only counted, also after a denial, so that nagging gains a guest nothing."""
    if twin := live_twin(by_stem.values(), asked):
        by_stem[_stem(twin.id)] = replace(twin, count=twin.count + asked.count)
        return False
    if sum(each.state is ProposalState.PENDING for each in by_stem.values()) >= MAX_PENDING:
        return False
    by_stem[asked.id] = asked
    return True


def _settled(proposal: Proposal, revision: Revision) -> Proposal:
    """The revision alone says what is granted, so no crash between two writes makes this claim otherwise."""
    for grant in revision.grants:
        if _stem(grant.id) == _stem(proposal.id):
            return replace(proposal, id=grant.id, state=ProposalState.APPROVED)
    if proposal.state is ProposalState.APPROVED:
        return replace(proposal, state=ProposalState.EXPIRED)
    if proposal.state is ProposalState.PENDING and not proposal.basis and proposal.base_hash != revision.base_hash:
        return replace(proposal, state=ProposalState.STALE)  # as the release that stored it showed it
    return proposal


def _parsed(entries: Iterable[str]) -> tuple[AllowRule, ...]:
    try:
        return tuple(map(parse_allow_entry, entries))
    except ValueError:
        return ()


def _new_id() -> str:
    return f"p-{secrets.token_hex(6)}"  # the letter keeps YAML and surveys from reading a number


def _stem(proposal_id: str) -> str:
    """The id under which it was filed."""
    return "-".join(proposal_id.split("-")[:2])


def _load(store: Store) -> tuple[Proposal, ...]:
    return (files.load(store.paths.proposals, Proposals) or Proposals(())).proposals


@contextmanager
def _editing(store: Store) -> Iterator[dict[str, Proposal]]:
    """Under a lock of its own: the watchdog cannot wait for the sandbox's, which a long installation may hold."""
    with files.locked(layout.RUN / f".{store.name}.proposals.lock"):
        revision = store.revision()
        by_stem = {_stem(proposal.id): _settled(proposal, revision) for proposal in _load(store)}
        for stem in [stem for stem, each in by_stem.items() if each.state not in CURRENT][:-MAX_PAST]:
            del by_stem[stem]
        yield by_stem
        if store.paths.exists():
            files.save(store.paths.proposals, Proposals(tuple(by_stem.values())))
