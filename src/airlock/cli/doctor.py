"""airlock doctor."""

import click

from airlock.cli._output import json_option, print_listing
from airlock.host.operations.doctor import findings


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check this host and its sandboxes, and give the cure for what is wrong. Exits with 1 if anything fails."""
    found = findings()
    print_listing(as_json, found, (), [(each.verdict, each.subject, each.detail) for each in found])
    raise SystemExit(any(each.verdict == "fail" for each in found))
