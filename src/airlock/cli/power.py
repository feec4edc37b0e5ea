"""airlock start, stop, rm."""

from __future__ import annotations

import click

from airlock.cli._access import actor, sandbox_argument
from airlock.cli._keeping import force_option, report_kept
from airlock.host import lifecycle
from airlock.host.paths import SandboxPaths
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure


@click.command()
@sandbox_argument()
def start(place: SandboxPaths) -> None:
    """Start a sandbox behind its Guard, now and after each reboot."""
    with lifecycle.holding(place) as instance:
        if instance.store.record().has_expired():
            raise Failure(f"the ttl of {place.name} has ended, and it is being removed; site.yml then creates it anew")
        lifecycle.start(instance)


@click.command()
@sandbox_argument()
def stop(place: SandboxPaths) -> None:
    """Stop a sandbox. It keeps its files."""
    with lifecycle.holding(place) as instance:
        lifecycle.stop(instance)


@click.command()
@sandbox_argument()
@force_option
def rm(place: SandboxPaths, force: bool) -> None:
    """Remove a sandbox with its snapshots and secrets. Work that was not fetched, mounts and the journal stay."""
    with lifecycle.holding(place) as instance:
        report_kept(place, lifecycle.remove(instance, actor=actor(), force=force))


COMMANDS = [start, stop, rm]
