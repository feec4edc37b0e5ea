"""Options of the verbs that record a person's decision."""

import click

from airlock.cli._access import actor, caller
from airlock.library.backend import Failure
from airlock.library.profile import parse_duration


def seconds_of(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _person(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str:
    if name and caller() is not None:
        raise Failure("only root can name somebody else with --by")
    if name and not (name.isprintable() and len(name) <= 100):
        raise click.BadParameter("a name is one line of at most 100 characters")
    return name or actor()


by_option = click.option(
    "--by", metavar="PERSON", callback=_person, help="Who to name in the journal, if root acts for somebody."
)
