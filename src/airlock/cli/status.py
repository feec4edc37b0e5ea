"""airlock list, status."""

from datetime import UTC, datetime, timedelta

import click

from airlock.cli._access import sandbox_argument, visible
from airlock.cli._output import json_option, local_time, print_json, print_listing, print_table
from airlock.host.journal.spending import statement, total
from airlock.host.layout import SandboxPaths
from airlock.host.operations import login_files
from airlock.host.operations.status import Status, statuses
from airlock.library.profile import format_size


@click.command("list")
@json_option
def list_sandboxes(as_json: bool) -> None:
    """List the sandboxes on this host."""
    found = statuses(visible())
    rows = ((each.name, each.state, each.owner, each.image, each.hash[:12], _remarks(each)) for each in found)
    print_listing(as_json, found, ("NAME", "STATE", "OWNER", "IMAGE", "POLICY", "NOTE"), rows)


@click.command()
@sandbox_argument()
@json_option
def status(paths: SandboxPaths, as_json: bool) -> None:
    """Show a sandbox's state, policy hash, resources, spending and waiting proposals."""
    (found,) = statuses([paths])
    if as_json:
        print_json(found)
        return
    disk = f"{format_size(found.disk)} disk" if found.disk else "no disk limit (the pool has no quotas)"
    resources = f"{found.cpus} CPUs, {format_size(found.memory)} memory, {disk}, {found.processes} processes"
    usage = found.usage
    rows = [
        ("Name", found.name),
        ("State", found.state),
        ("Note", _remarks(found)),
        ("Report", found.incident_report),
        ("Owner", found.owner),
        ("Instance", found.image and f"{found.backend} {found.type} from {found.image}"),
        ("Agent", found.agent),
        ("Login", _login(found)),
        *(("Credential", trouble) for trouble in found.credentials),
        *(("Session", session) for session in found.sessions),
        ("Resources", found.cpus and resources),
        ("Policy", found.hash),
        ("Revision", found.revision),
        *(("Grant", grant) for grant in found.grants),
        *(("Proposal", f"{each.id}: {' '.join(each.entries)}") for each in found.proposals),
        ("Workspace", found.workspace and f"a private copy of {found.workspace}"),
        *(("Mount", mount) for mount in found.mounts),
        *(("Port", port) for port in found.ports),
        ("Traffic", usage and f"{usage.bytes_in:,} bytes in, {usage.bytes_out:,} out, {usage.flows} open flows"),
        ("Model", usage and usage.model_requests and f"{usage.model_requests:,} requests, {usage.tokens:,} tokens"),
        ("Tokens", _tokens(paths)),
    ]
    print_table((), [row for row in rows if row[1]])


def _login(found: Status) -> str:
    if found.login == login_files.State.LOGGED_IN:
        return f"logged in as {found.account}"
    whose = f" for {found.account}" if found.account else ""
    return found.login and f"{found.login}{whose}; `airlock login {found.name}` logs in"


def _tokens(paths: SandboxPaths) -> str:
    """From the journal, which knows them whether or not Guard runs."""
    today = datetime.now(UTC).date()
    first = today - timedelta(days=7)
    spent = statement(paths, first)
    if not spent.days and not spent.problem:
        return ""
    latest = total(day for day in spent.days if day.day == today.isoformat())
    figures = f"{latest.total:,} today (UTC), {total(spent.days).total:,} since {first}"
    return f"at least {figures}: {spent.problem}" if spent.problem else f"{figures}; see `airlock usage {paths.name}`"


def _remarks(found: Status) -> str:
    waiting = "1 proposal waits" if len(found.proposals) == 1 else f"{len(found.proposals)} proposals wait"
    remarks = (
        found.cause,
        f"{waiting}: `airlock proposals {found.name}`" if found.proposals else "",
        f"{found.template} in {found.folder}" if found.template else "",
        "" if found.login in ("", login_files.State.LOGGED_IN) else "needs a login",
        f"a credential is not renewed: `airlock status {found.name}`" if found.credentials else "",
        "a session to attach to" if found.sessions else "",
        "orphan: not in the inventory" if found.orphan else "",
        f"open to all public hosts until {local_time(found.open_until)}" if found.open_until else "",
        f"expires {local_time(found.expires)}" if found.expires else "",
    )
    return "; ".join(filter(None, remarks))
