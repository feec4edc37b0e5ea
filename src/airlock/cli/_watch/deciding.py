"""Reviewing a denial and carrying out a decision, by the operations of `airlock allow`, `approve` and `deny`."""

from airlock.cli._access import actor
from airlock.cli._watch.selection import HOURS, Decision
from airlock.cli._watch.snapshot import Proposal, Row
from airlock.host import files
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.operations import grants
from airlock.host.operations.instance import Instance
from airlock.host.state import proposals
from airlock.host.state.proposals import ProposalState
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.policy import parse_allow_entry


def review(row: Row) -> grants.Review:
    """As `airlock allow --check` would. Only for the chosen row: a flood of denials must not keep the verifier busy."""
    store = Store(SandboxPaths(row.sandbox))
    try:
        revision = store.revision()
        _require_same_sandbox(store, row)  # afterwards, so that the revision is not that of another owner's
        return grants.review(proposals.new(map(parse_allow_entry, row.entries), revision), revision, host_network())
    except (Failure, OSError) as error:
        return grants.Review(objections=(str(error),))


def carry_out(decision: Decision) -> str:
    """What was done, in words. The row may be minutes old, so it is first checked under the sandbox's lock."""
    row, paths = decision.row, SandboxPaths(decision.row.sandbox)
    with files.locked(paths.lock) as lock:  # not `lifecycle.holding`, which only the main thread can use
        instance = Instance(paths, lock=lock)
        _require_same_sandbox(instance.store, row)
        if isinstance(row, Proposal) and (now := grants.find(instance.store, row.id).state) != ProposalState.PENDING:
            raise Failure(f"Nothing was decided: {row.id} is {now} by now.")
        if not decision.allows:
            grants.deny(instance, row.id, actor())
            return f"Denied {row.id} of {row.sandbox}."
        if isinstance(row, Proposal):
            grants.approve(instance, grant := row.id, actor(), decision.seconds)
        elif review(row) != row.review:
            raise Failure(f"Nothing was decided: the policy of {row.sandbox} has changed. Choose the row again.")
        else:
            grant = grants.allow(instance, row.entries, actor(), decision.seconds).proposal.id
    length = f"for {HOURS}h" if decision.seconds else "until revoked"
    return f"{row.sandbox} may reach {' '.join(row.entries)} {length}.\nTo take it back: sudo airlock revoke {grant}"


def _require_same_sandbox(store: Store, row: Row) -> None:
    record = store.find_record()
    if not record or record.created != row.created:
        raise Failure(f"Nothing was decided: {row.sandbox} has been removed or made anew.")
