"""A person's decision on a proposal. Callers hold the sandbox's lock."""

import time
from dataclasses import dataclass, replace

from airlock.host.journal import EventType, HostEvent
from airlock.host.network.addresses import host_network
from airlock.host.operations import lifecycle
from airlock.host.operations.instance import Instance
from airlock.host.state import proposals
from airlock.host.state.proposals import Proposal, ProposalState
from airlock.host.state.states import Step
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.compiler import Contradictory, amend, beyond
from airlock.library.policy import Decider, Grant, HostNetwork, Revision

_NO_GAIN = "the policy allows these destinations already, and no grant lifts its method or path rules"


@dataclass(frozen=True)
class Review:
    gains: tuple[str, ...] = ()  # over the policy alone, since other grants and an open window can end
    objections: tuple[str, ...] = ()  # why it cannot be approved


def review(proposal: Proposal, revision: Revision, network: HostNetwork) -> Review:
    if proposal.base_hash != revision.base_hash:
        return Review(objections=("the policy has changed since it was made; the guest can propose it again",))
    grants = [*_other_grants(revision, proposal), Grant(proposal.id, proposal.rules, "")]
    try:
        amend(revision, network, grants=grants, opened=None)
    except Contradictory as refusal:
        return Review(objections=tuple(f"{each.message} [{each.kind}]" for each in refusal.contradictions))
    with_it, without = (replace(revision, grants=some, opened=None) for some in ((grants[-1],), ()))
    gains = tuple(f"{each.topic}: {each.text}" for each in beyond(Decider(with_it, network), Decider(without, network)))
    return Review(gains, () if gains else (_NO_GAIN,))


def find(store: Store, proposal_id: str) -> Proposal:
    for proposal in proposals.read(store):
        if proposal.id == proposal_id:
            return proposal
    raise Failure(f"{store.name} has no proposal {proposal_id!r}; `airlock proposals --all` lists them")


def approve(instance: Instance, proposal_id: str, actor: str, seconds: int | None, check: bool = False) -> bool:
    """Whether that changes anything. Approving again for another length of time counts it from now."""
    store, network = instance.store, host_network()
    if not check:
        lifecycle.expire(instance)  # so that what has just run out is journalled before it is replaced
    proposal, revision = find(store, proposal_id), store.revision()
    if proposal.state is ProposalState.APPROVED and proposal.seconds == seconds:
        return False
    if proposal.state in (ProposalState.REVOKED, ProposalState.EXPIRED):
        raise Failure(f"{proposal.id} is {proposal.state}; the guest can propose it again")
    instance.require(Step.WIDEN)
    if objections := review(proposal, revision, network).objections:
        if not check:
            store.log(_event(EventType.VERIFICATION_FAILED, proposal, actor, "; ".join(objections)))
        raise Failure("\n".join(f"cannot approve {proposal.id}: {objection}" for objection in objections))
    if not check:
        grant = Grant(proposal.id, proposal.rules, actor, time.time() + seconds if seconds else None)
        widened = amend(revision, network, grants=[*_other_grants(revision, proposal), grant], opened=revision.opened)
        event = _event(EventType.APPROVED, proposal, actor, f"for {seconds} s" if seconds else "until revoked")
        approved = replace(proposal, state=ProposalState.APPROVED, decided_by=actor, seconds=seconds)
        _switch(instance, widened, event, approved)
    return True


def deny(instance: Instance, proposal_id: str, actor: str, check: bool = False) -> bool:
    proposal = find(instance.store, proposal_id)
    if proposal.state is ProposalState.APPROVED:
        raise Failure(f"{proposal.id} is approved already; `airlock revoke {proposal.id}` takes it back")
    if proposal.state not in (ProposalState.PENDING, ProposalState.STALE):
        return False
    if not check:
        instance.store.log(_event(EventType.DECLINED, proposal, actor))
        proposals.save_decision(instance.store, replace(proposal, state=ProposalState.DENIED, decided_by=actor))
    return True


def revoke(instance: Instance, proposal_id: str, actor: str, check: bool = False) -> bool:
    """It only narrows, so neither the verifier nor a quarantine stands in its way."""
    proposal = find(instance.store, proposal_id)
    if proposal.state in (ProposalState.PENDING, ProposalState.STALE):
        raise Failure(f"{proposal.id} was never approved; `airlock deny {proposal.id}` turns it down")
    if proposal.state is not ProposalState.APPROVED:
        return False
    if not check:
        stored = instance.store.stored_revision()
        narrowed = replace(stored, grants=_other_grants(stored, proposal))
        event = _event(EventType.REVOKED, proposal, actor)
        _switch(instance, narrowed, event, replace(proposal, state=ProposalState.REVOKED, decided_by=actor))
    return True


def _switch(instance: Instance, revision: Revision, event: HostEvent, decided: Proposal) -> None:
    """A switch can fail after its rename, and the decision then stands."""
    try:
        instance.switch(revision, event)
    finally:
        if instance.store.stored_revision().grants == revision.grants:
            proposals.save_decision(instance.store, decided)


def _other_grants(revision: Revision, proposal: Proposal) -> tuple[Grant, ...]:
    return tuple(grant for grant in revision.grants if grant.id != proposal.id)


def _event(reason: EventType, proposal: Proposal, actor: str, detail: str = "") -> HostEvent:
    return HostEvent(reason, detail, actor=actor, subject=proposal.id, entries=proposal.entries)
