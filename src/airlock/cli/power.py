"""airlock start, stop, rm, reset-spending."""

import click

from airlock.cli._access import actor, sandbox_argument
from airlock.cli._kept_work import force_option, report_kept
from airlock.host.layout import SandboxPaths
from airlock.host.operations import lifecycle, spending
from airlock.library.backend import Failure


@click.command()
@sandbox_argument()
def start(paths: SandboxPaths) -> None:
    """Start a sandbox behind its Guard, now and after each reboot."""
    with lifecycle.holding(paths) as instance:
        if instance.store.record().has_expired():
            raise Failure(f"the ttl of {paths.name} has ended, and it is being removed; site.yml then creates it anew")
        lifecycle.start(instance)


@click.command()
@sandbox_argument()
def stop(paths: SandboxPaths) -> None:
    """Stop a sandbox. It keeps its files."""
    with lifecycle.holding(paths) as instance:
        lifecycle.stop(instance)


@click.command()
@sandbox_argument()
@force_option
def rm(paths: SandboxPaths, force: bool) -> None:
    """Remove a sandbox with its snapshots and secrets. Work that was not fetched, mounts and the journal stay."""
    with lifecycle.holding(paths) as instance:
        report_kept(paths, lifecycle.remove(instance, actor=actor(), force=force))


@click.command("reset-spending")
@sandbox_argument()
def reset_spending(paths: SandboxPaths) -> None:
    """Count a sandbox's bytes, model requests and tokens from zero again. The journal says who did."""
    with lifecycle.holding(paths) as instance:
        spending.reset(instance.store, actor())
