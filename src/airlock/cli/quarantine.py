"""airlock quarantine, release."""

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._deciding import by_option
from airlock.cli._output import json_option, print_json
from airlock.host.layout import SandboxPaths
from airlock.host.operations import lifecycle, quarantine
from airlock.host.operations.status import statuses
from airlock.host.state.states import State
from airlock.host.state.store import Store


@click.command("quarantine")
@sandbox_argument()
@click.option("--reason", default="asked for by an operator", help="For the journal and the incident report.")
@by_option
@json_option
def impose(paths: SandboxPaths, reason: str, by: str, as_json: bool) -> None:
    """Cut a sandbox off, freeze it, take a snapshot and write an incident report."""
    store = Store(paths)
    quarantine.impose(store, quarantine.new_record(reason, by))
    if not paths.exists():  # a removal came first
        raise store.absent()
    quarantine.cut(store)
    with lifecycle.holding(paths) as instance:
        quarantine.contain(instance)
    (found,) = statuses([paths])
    if as_json:
        print_json(found)
    else:
        click.echo(f"{paths.name} is quarantined. The report is {found.incident_report}")


@click.command()
@sandbox_argument()
@by_option
@json_option
def release(paths: SandboxPaths, by: str, as_json: bool) -> None:
    """Lift a quarantine or a pause. The sandbox goes on where it was frozen."""
    with lifecycle.holding(paths) as instance:
        quarantine.release(instance, by)
    (found,) = statuses([paths])
    if as_json:
        print_json(found)
    elif found.state is State.DAMAGED:
        click.echo(f"{paths.name} is released, and stays shut: {found.cause}")
    else:
        click.echo(f"{paths.name} is released.")
