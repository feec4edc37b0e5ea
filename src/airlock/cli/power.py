"""airlock start, stop, restart, rm, reset-spending."""

import click

from airlock.cli._access import actor, caller, sandbox_argument
from airlock.cli._kept_work import force_option, report_kept
from airlock.host.layout import SandboxPaths
from airlock.host.operations import lifecycle, spending
from airlock.host.operations.instance import Instance
from airlock.host.state.states import Step
from airlock.library.backend import Failure


@click.command()
@sandbox_argument()
def start(paths: SandboxPaths) -> None:
    """Start a sandbox behind its Guard, now and after each reboot."""
    with lifecycle.holding(paths) as instance:
        _start(instance)


@click.command()
@sandbox_argument()
def stop(paths: SandboxPaths) -> None:
    """Stop a sandbox. It keeps its files."""
    with lifecycle.holding(paths) as instance:
        lifecycle.stop(instance)


@click.command()
@sandbox_argument()
def restart(paths: SandboxPaths) -> None:
    """Stop a sandbox and start it again. It keeps its files."""
    with lifecycle.holding(paths) as instance:
        instance.require(Step.START)
        instance.stop()
        _start(instance)


@click.command()
@sandbox_argument()
@force_option
def rm(paths: SandboxPaths, force: bool) -> None:
    """Remove a sandbox with its snapshots and secrets. Work that was not fetched, mounts and the journal stay."""
    with lifecycle.holding(paths) as instance:
        if caller() is not None and not instance.store.record().origin:
            raise Failure(f"{paths.name} is the inventory's, so only root can run `airlock rm` on it; use sudo")
        work = lifecycle.remove(instance, actor=actor(), force=force)
    report_kept(paths, work)


@click.command("reset-spending")
@sandbox_argument()
def reset_spending(paths: SandboxPaths) -> None:
    """Count a sandbox's bytes, model requests and tokens from zero again. The journal says who did."""
    with lifecycle.holding(paths) as instance:
        spending.reset(instance.store, actor())


def _start(instance: Instance) -> None:
    if instance.store.record().has_expired():
        raise Failure(f"the ttl of {instance.name} has ended, and it is being removed; it can then be made anew")
    lifecycle.start(instance)
