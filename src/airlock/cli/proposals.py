"""airlock proposals, approve, deny, revoke."""

from collections.abc import Callable, Iterator
from typing import Any

import click

from airlock.cli._access import F, visible
from airlock.cli._deciding import by_option, seconds_of
from airlock.cli._output import json_option, local_time, print_json, print_table
from airlock.host.files import Damaged
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.operations import grants, lifecycle
from airlock.host.operations.grants import Review
from airlock.host.operations.instance import Instance
from airlock.host.state import proposals
from airlock.host.state.proposals import Proposal, ProposalState
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.codec import encode
from airlock.library.policy import HostNetwork, Revision

View = dict[str, Any]


def decision_parameters(command: F) -> F:
    """What approve, deny and revoke all take."""
    id_argument = click.argument("proposal_id", metavar="ID")
    check_option = click.option("--check", is_flag=True, help="Say whether it would work, and change nothing.")
    return id_argument(by_option(check_option(json_option(command))))


@click.command("proposals")
@click.argument("name", required=False)
@click.option(
    "--all", "past_too", is_flag=True, help="Also those that were denied or revoked, have expired or are stale."
)
@json_option
def list_proposals(name: str | None, past_too: bool, as_json: bool) -> None:
    """List what guests have asked for, what each would gain by it, and the grants in force."""
    sandboxes = [paths for paths in visible() if name in (None, paths.name)]
    if name is not None and not sandboxes:
        raise Failure(f"you have no sandbox {name!r} on this host; `airlock list` shows those you have")
    found = {
        paths.name: [each for each in _views(paths) if past_too or each["state"] in proposals.CURRENT]
        for paths in (sandboxes if name else _readable(sandboxes))
    }
    if as_json:
        print_json([view for views in found.values() for view in views])
        return
    for sandbox, views in found.items():
        for view in views:
            _show(view)
        if sum(view["state"] == ProposalState.PENDING for view in views) >= proposals.MAX_PENDING:
            click.echo(f"{sandbox} has no room for more. Its further proposals show only in `airlock logs {sandbox}`.")
    if not any(found.values()):
        click.echo("No proposal waits, and no grant is in force.")


@click.command()
@click.option("--for", "seconds", metavar="DURATION", callback=seconds_of, help="Such as 8h. Default: until revoked.")
@decision_parameters
def approve(proposal_id: str, seconds: int | None, by: str, check: bool, as_json: bool) -> None:
    """Verify a proposal, and allow its destinations at once."""
    _decide(proposal_id, as_json, lambda instance: grants.approve(instance, proposal_id, by, seconds, check))


@click.command()
@decision_parameters
def deny(proposal_id: str, by: str, check: bool, as_json: bool) -> None:
    """Turn a proposal down. Repeats of it are counted, and do not come up again."""
    _decide(proposal_id, as_json, lambda instance: grants.deny(instance, proposal_id, by, check))


@click.command()
@decision_parameters
def revoke(proposal_id: str, by: str, check: bool, as_json: bool) -> None:
    """Take an approval back. The flows that needed it end at once."""
    _decide(proposal_id, as_json, lambda instance: grants.revoke(instance, proposal_id, by, check))


def _decide(proposal_id: str, as_json: bool, decide: Callable[[Instance], bool]) -> None:
    sandboxes = _readable(visible())
    holders = (paths for paths in sandboxes if any(each.id == proposal_id for each in proposals.read(Store(paths))))
    if not (paths := next(holders, None)):
        raise Failure(f"this host has no proposal {proposal_id!r}; `airlock proposals --all` lists today's ids")
    with lifecycle.holding(paths) as instance:
        changed = decide(instance)
        (view,), policy_hash = _views(paths, proposal_id), instance.store.revision().hash
    if as_json:
        print_json({"changed": changed, "proposal": view, "hash": policy_hash})
    else:
        _show(view)
        click.echo(f"The policy of {paths.name} is {policy_hash}")


def _readable(sandboxes: list[SandboxPaths]) -> Iterator[SandboxPaths]:
    """One whose proposals or revision are lost is left out, with a word."""
    for paths in sandboxes:
        try:
            proposals.read(Store(paths))
        except Damaged as damaged:
            click.echo(f"airlock: {damaged}", err=True)
        else:
            yield paths


def _views(paths: SandboxPaths, only: str | None = None) -> Iterator[View]:
    store = Store(paths)
    revision = store.revision()
    if not (found := [each for each in proposals.read(store, revision) if only in (None, each.id)]):
        return
    network, ends = host_network(), {grant.id: grant.expires for grant in revision.grants}
    for proposal in found:
        review = _review(proposal, revision, network)
        yield {"sandbox": paths.name, "expires": ends.get(proposal.id), **encode(proposal), **encode(review)}


def _review(proposal: Proposal, revision: Revision, network: HostNetwork) -> Review:
    """One that was denied can still be approved."""
    is_open = proposal.state in (ProposalState.PENDING, ProposalState.DENIED)
    return grants.review(proposal, revision, network) if is_open else Review()


def _show(view: View) -> None:
    """The guest's words come last and on one line, where they cannot pass for Airlock's."""
    decided = f" by {view['decided_by']}" if view["decided_by"] and view["state"] != ProposalState.EXPIRED else ""
    until = f" until {local_time(view['expires'])}" if view["expires"] else ""
    refiled = f", replaced by {view['successor']}" if view["successor"] else ""
    reason = " ".join(view["reason"].split())
    rows = [
        ("Proposal", view["id"]),
        ("Sandbox", view["sandbox"]),
        ("State", view["state"] + decided + until + refiled),
        ("Asked", local_time(view["time"]) + (f", {view['count']:,} times in all" if view["count"] > 1 else "")),
        *(("Allow", entry) for entry in view["entries"]),
        *(("Gains", gain) for gain in view["gains"]),
        *(("Warning", warning) for warning in view["warnings"]),
        *(("Refused", objection) for objection in view["objections"]),
        ("Asked by", view["asked_by"]) if view["asked_by"] else ("Guest says", f'"{reason}"'),
    ]
    print_table((), rows)
    click.echo()
