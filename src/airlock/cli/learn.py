"""airlock open, suggest."""

import time
from functools import partial

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._deciding import by_option, seconds_of
from airlock.cli._output import json_option, print_json
from airlock.host.journal import Reader
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.operations import learning, lifecycle
from airlock.host.operations.learning import Suggestion
from airlock.host.operations.status import statuses
from airlock.host.state.store import Store


@click.command("open")
@sandbox_argument()
@click.option("--for", "seconds", metavar="DURATION", callback=seconds_of, help="Such as 15m; at most 4h.")
@click.option("--close", is_flag=True, help="End the window now, with the flows that needed it.")
@by_option
@json_option
def open_window(paths: SandboxPaths, seconds: int | None, close: bool, by: str, as_json: bool) -> None:
    """Let a sandbox reach every public host inside the boundary for a while, to learn what a task needs."""
    if close == bool(seconds):
        raise click.UsageError("give either --for DURATION or --close")
    with lifecycle.holding(paths) as instance:
        if seconds:
            learning.open_window(instance, seconds, by)
        else:
            learning.close_window(instance, by)
    if as_json:
        print_json(*statuses([paths]))
    elif seconds:
        until = time.strftime("%H:%M:%S %Z", time.localtime(time.time() + seconds))
        click.echo(f"{paths.name} can reach every public host inside the boundary until {until}.")
        click.echo(f"`airlock open {paths.name} --close` ends that; `airlock suggest {paths.name}` lists what it used.")
    else:
        click.echo(f"{paths.name} reaches only what its policy and grants allow.")


@click.command()
@sandbox_argument()
@click.option(
    "--since", metavar="DURATION", callback=seconds_of, help="Such as 2h. Default: since it was last opened, if ever."
)
@click.option("--yaml", "as_yaml", is_flag=True, help="Print a list to paste under a profile's network.allow.")
@json_option
def suggest(paths: SandboxPaths, since: int | None, as_yaml: bool, as_json: bool) -> None:
    """Draft an allow file from what a sandbox was denied, or reached only while it was open. It changes nothing."""
    if as_yaml and as_json:
        raise click.UsageError("give either --yaml or --json")
    start = time.time() - since if since else None
    store = Store(paths)
    registries = partial(learning.known_registries, store)
    draft = learning.suggest(Reader(paths.journal).read(), store.revision(), host_network(), registries, start)
    if as_json:
        print_json(draft)
        return
    if not draft.suggestions:
        click.echo(f"# {paths.name} has tried nothing new that an allow entry could open.")
        return
    click.echo(f"# What {paths.name} tried since {draft.since[:19]}Z. The guest chose these names: read each one.")
    entries = [f'- "{each.entry}"' if as_yaml else each.entry for each in draft.suggestions]
    for entry, each in zip(entries, draft.suggestions, strict=True):
        click.echo(f"{entry.ljust(max(map(len, entries)))}  # {_evidence(each)}")
    if draft.left_out:
        click.echo(f"# {draft.left_out:,} rarer ones are left out; `airlock logs {paths.name}` has them.")
    for offer in draft.presets:
        adds = f", and also allows {' '.join(offer.adds)}" if offer.adds else ""
        click.echo(f"# The preset {offer.preset} covers {' '.join(offer.covers)}{adds}")
        click.echo(f"#   Name it under allowPresets instead, or run: sudo airlock allow {paths.name} {offer.preset}")


def _evidence(suggestion: Suggestion) -> str:
    remarks = (
        f"reached while open: {suggestion.reached:,}" if suggestion.reached else "",
        f"denied: {suggestion.denied:,}" if suggestion.denied else "",
        "the port is a guess" if suggestion.port_guessed else "",
    )
    return "; ".join(filter(None, remarks))
