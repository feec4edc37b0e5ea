"""A person's decision on a proposal, or on destinations of their own. Who decides holds the sandbox's lock.

Every grant has a proposal with the same id, by which it is listed and revoked. `allow` files its own.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from airlock.host.journal import EventType, HostEvent
from airlock.host.network.addresses import host_network
from airlock.host.operations import entries, lifecycle
from airlock.host.operations.instance import Instance
from airlock.host.state import proposals
from airlock.host.state.proposals import Proposal, ProposalState
from airlock.host.state.states import Step
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.compiler import Contradictory, amend, beyond
from airlock.library.policy import AllowRule, Decider, Grant, HostNetwork, Revision, hosts

_NO_GAIN = "the policy allows these destinations already, and no grant lifts its method or path rules"
_OUTDATED = "its gains may have changed since it was denied; `airlock allow` can still grant its entries"


@dataclass(frozen=True)
class Review:
    gains: tuple[str, ...] = ()
    objections: tuple[str, ...] = ()  # why it cannot be approved
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Allowed:
    proposal: Proposal  # as it now is
    wanted: entries.Entries
    warnings: tuple[str, ...]
    changed: bool


def review(proposal: Proposal, revision: Revision, network: HostNetwork) -> Review:
    """Under today's policy. To show it to somebody who may approve, read the proposal under the same revision."""
    if proposal.state is ProposalState.DENIED and proposal.id != proposals.id_under(proposal, revision):
        return Review(objections=(_OUTDATED,))
    grants = [*_other_grants(revision, proposal), Grant(proposal.id, proposal.rules, "")]
    try:
        amend(revision, network, grants=grants, opened=None)
    except Contradictory as refusal:
        return Review(objections=tuple(f"{each.message} [{each.kind}]" for each in refusal.contradictions))
    gains = _gains(proposal.rules, revision)
    return Review(gains, () if gains else (_NO_GAIN,), _warnings(proposal.rules, revision))


def find(store: Store, proposal_id: str) -> Proposal:
    for proposal in proposals.read(store):
        if proposal.id == proposal_id:
            return proposal
    raise Failure(f"{store.name} has no proposal {proposal_id!r}; `airlock proposals --all` lists them")


def allow(instance: Instance, words: Iterable[str], actor: str, seconds: int | None, check: bool = False) -> Allowed:
    """Grant allow entries and presets in one step. Allowing them again counts the time from now.

    If a guest has asked for just these, that approves its proposal. One that asks for less waits no longer.
    """
    store = instance.store
    if not check:
        lifecycle.expire(instance)  # so that what has just run out is journalled before it is replaced
    instance.require(Step.WIDEN)
    wanted, revision = entries.read(store, words), store.revision()
    own = proposals.new(wanted.rules, revision, asked_by=actor)
    twin = proposals.live_twin(proposals.read(store, revision), own)
    proposal = twin or own
    found = _verified(store, replace(own, id=proposal.id), actor, f"allow {wanted}", check)
    gains = found.gains
    approved = replace(proposal, state=ProposalState.APPROVED, decided_by=actor, seconds=seconds, gains=gains)
    changed = proposal.state is not ProposalState.APPROVED or bool(seconds or proposal.seconds)
    if not check:
        if not twin:
            proposals.save(store, replace(own, gains=gains))  # first, so that no crash leaves a grant with no proposal
        if changed:
            _grant(instance, approved)
        proposals.retire_covered(store, approved)
        entries.point_clients(instance, wanted)
    now = approved if changed and not check else replace(proposal, gains=gains)
    return Allowed(now, wanted, found.warnings, changed)


def approve(instance: Instance, proposal_id: str, actor: str, seconds: int | None, check: bool = False) -> bool:
    """Whether that changes anything. Approving again for another length of time counts it from now."""
    store = instance.store
    if not check:
        lifecycle.expire(instance)  # so that what has just run out is journalled before it is replaced
    proposal = find(store, proposal_id)
    if proposal.state is ProposalState.APPROVED and proposal.seconds == seconds:
        return False
    if proposal.state in (ProposalState.REVOKED, ProposalState.EXPIRED):
        raise Failure(f"{proposal.id} is {proposal.state}; the guest can propose it again")
    instance.require(Step.WIDEN)
    _require_not_stale(store, proposal)
    _verified(store, proposal, actor, f"approve {proposal.id}", check)
    if not check:
        _grant(instance, replace(proposal, state=ProposalState.APPROVED, decided_by=actor, seconds=seconds))
    return True


def deny(instance: Instance, proposal_id: str, actor: str, check: bool = False) -> bool:
    proposal = find(instance.store, proposal_id)
    if proposal.state is ProposalState.APPROVED:
        raise Failure(f"{proposal.id} is approved already; `airlock revoke {proposal.id}` takes it back")
    _require_not_stale(instance.store, proposal)
    if proposal.state is not ProposalState.PENDING:
        return False
    if not check:
        instance.store.log(_event(EventType.DECLINED, proposal, actor))
        proposals.save(instance.store, replace(proposal, state=ProposalState.DENIED, decided_by=actor))
    return True


def revoke(instance: Instance, proposal_id: str, actor: str, check: bool = False) -> bool:
    """It only narrows, so neither the verifier nor a quarantine stands in its way."""
    proposal = find(instance.store, proposal_id)
    _require_not_stale(instance.store, proposal)
    if proposal.state is ProposalState.PENDING:
        raise Failure(f"{proposal.id} was never approved; `airlock deny {proposal.id}` turns it down")
    if proposal.state is not ProposalState.APPROVED:
        return False
    if not check:
        stored = instance.store.stored_revision()
        narrowed = replace(stored, grants=_other_grants(stored, proposal))
        event = _event(EventType.REVOKED, proposal, actor)
        _switch(instance, narrowed, event, replace(proposal, state=ProposalState.REVOKED, decided_by=actor))
    return True


def _gains(rules: tuple[AllowRule, ...], revision: Revision) -> tuple[str, ...]:
    without = proposals.bearing_on(rules, revision)
    with_them = replace(without, grants=(Grant("", rules, ""),))
    found = beyond(Decider(with_them, HostNetwork()), Decider(without, HostNetwork()))
    return tuple(f"{each.topic}: {each.text}" for each in found)


def _warnings(rules: tuple[AllowRule, ...], revision: Revision) -> tuple[str, ...]:
    download_only = hosts.index_of(revision.l7.download_only)
    writable = ", ".join(dict.fromkeys(rule.domain for rule in rules if not download_only.find(rule.domain)))
    warning = f"Its guard.download_only does not cover {writable}. The guest can upload there."
    return (warning,) if revision.l7.download_only and writable else ()


def _require_not_stale(store: Store, proposal: Proposal) -> None:
    if proposal.state is not ProposalState.STALE:
        return
    if not proposal.successor:
        raise Failure(f"{proposal.id} is stale, since the policy has changed; the guest can propose it again")
    raise Failure(
        f"{proposal.id} is stale, since the policy has changed or a grant covers it. It was replaced"
        f" by {proposal.successor}: read that with `airlock proposals {store.name} --all`"
    )


def _verified(store: Store, proposal: Proposal, actor: str, attempt: str, check: bool) -> Review:
    found = review(proposal, store.revision(), host_network())
    if found.objections:
        if not check:
            store.log(_event(EventType.VERIFICATION_FAILED, proposal, actor, "; ".join(found.objections)))
        raise Failure("\n".join(f"cannot {attempt}: {objection}" for objection in found.objections))
    return found


def _grant(instance: Instance, approved: Proposal) -> None:
    revision, actor, seconds = instance.store.revision(), approved.decided_by, approved.seconds
    grant = Grant(approved.id, approved.rules, actor, time.time() + seconds if seconds else None)
    grants = [*_other_grants(revision, approved), grant]
    event = _event(EventType.APPROVED, approved, actor, f"for {seconds} s" if seconds else "until revoked")
    _switch(instance, amend(revision, host_network(), grants=grants, opened=revision.opened), event, approved)


def _switch(instance: Instance, revision: Revision, event: HostEvent, decided: Proposal) -> None:
    """A switch can fail after its rename, and the decision then stands."""
    try:
        instance.switch(revision, event)
    finally:
        if instance.store.stored_revision().grants == revision.grants:
            proposals.save(instance.store, decided)


def _other_grants(revision: Revision, proposal: Proposal) -> tuple[Grant, ...]:
    return tuple(grant for grant in revision.grants if grant.id != proposal.id)


def _event(reason: EventType, proposal: Proposal, actor: str, detail: str = "") -> HostEvent:
    return HostEvent(reason, detail, actor=actor, subject=proposal.id, entries=proposal.entries)
