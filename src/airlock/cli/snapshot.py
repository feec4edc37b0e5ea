"""airlock snapshot."""

import time

import click

from airlock.cli._access import actor, caller, sandbox_argument
from airlock.cli._kept_work import force_option, report_kept
from airlock.cli._output import json_option, print_listing
from airlock.host.layout import SandboxPaths
from airlock.host.operations import lifecycle, snapshots
from airlock.host.operations.instance import Instance
from airlock.host.state.states import Step
from airlock.library.backend import Failure


@click.group()
def snapshot() -> None:
    """Take, list, restore and delete snapshots of a sandbox's own files. Mounted folders are not in them."""


@snapshot.command()
@sandbox_argument()
@click.argument("name", metavar="[SNAPSHOT]", default=lambda: time.strftime("%Y%m%d-%H%M%S"))
def create(paths: SandboxPaths, name: str) -> None:
    """Take a snapshot, and print its name."""
    with lifecycle.holding(paths) as instance:
        snapshots.take(instance, name)
    click.echo(name)


@snapshot.command("list")
@sandbox_argument()
@json_option
def list_snapshots(paths: SandboxPaths, as_json: bool) -> None:
    """List a sandbox's snapshots."""
    found = Instance(paths).backend.snapshots(paths.name)
    print_listing(as_json, found, ("SNAPSHOT", "CREATED"), [(each.name, each.created) for each in found])


@snapshot.command()
@sandbox_argument()
@click.argument("name", metavar="SNAPSHOT")
@force_option
def restore(paths: SandboxPaths, name: str, force: bool) -> None:
    """Put a sandbox's files back as they were, once its work is kept. A running sandbox restarts."""
    with lifecycle.holding(paths) as instance:
        if caller() is not None:
            instance.require(Step.SNAPSHOT)  # what a quarantine preserves is root's to overwrite
        work = snapshots.restore(instance, name, actor(), force)
    report_kept(paths, work)  # not under the lock, since a terminal can block


@snapshot.command()
@sandbox_argument()
@click.argument("name", metavar="SNAPSHOT")
def delete(paths: SandboxPaths, name: str) -> None:
    """Delete a snapshot."""
    if caller() is not None and name.startswith("incident-"):
        raise Failure("only root can delete an incident's snapshot; use sudo")
    with lifecycle.holding(paths) as instance:
        snapshots.delete(instance, name)
