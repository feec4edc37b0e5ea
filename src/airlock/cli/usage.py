"""`airlock usage`: tokens by day and model, from the journals."""

from dataclasses import astuple
from datetime import UTC, date, datetime, timedelta

import click

from airlock.cli._access import sandbox_argument, visible
from airlock.cli._deciding import seconds_of
from airlock.cli._output import json_option, print_json, print_table, printable
from airlock.host.journal.spending import Statement, Tokens, statement, total
from airlock.host.layout import SandboxPaths
from airlock.library.codec import encode

HEADER = ("DAY", "NAME", "MODEL", "INPUT", "CACHED", "OUTPUT", "UNREPORTED", "TOTAL")


@click.command()
@sandbox_argument(removed_too=True, required=False)
@click.option(
    "--since",
    metavar="DURATION",
    default="7d",
    show_default=True,
    callback=seconds_of,
    help="How far back to look. The day in which that falls counts whole.",
)
@json_option
def usage(paths: SandboxPaths | None, since: int, as_json: bool) -> None:
    """Show the model's tokens by UTC day and model, for one sandbox or for all that `list` shows.

    INPUT is what the provider did not read from its cache. UNREPORTED is what Guard charged where the provider gave no
    figure, as for a request that was interrupted.
    """
    first = _first_day(since)
    found = {each.name: statement(each, first) for each in ([paths] if paths else visible())}
    problems = {name: each.problem for name, each in found.items() if each.problem}
    if as_json:
        days = [{"name": name, **encode(day)} for name, each in found.items() for day in each.days]
        days.sort(key=lambda day: day["day"])
        print_json({"since": first.isoformat(), "days": days, "total": _total(found), "problems": problems})
    elif any(each.days for each in found.values()):
        _print_days(found, f"{'at least, ' if problems else ''}since {first}")
    else:
        words = "The records that are left show no tokens" if problems else "No tokens were spent"
        click.echo(f"{words} since {first} (UTC).")
    for name, problem in problems.items():
        click.echo(f"airlock: the figures of {name} may be too low: {printable(problem)}", err=True)
    if paths and problems:
        raise SystemExit(1)


def _first_day(seconds: int) -> date:
    now = datetime.now(UTC)
    return (now - timedelta(seconds=min(seconds, now.timestamp()))).date()


def _total(found: dict[str, Statement]) -> Tokens:
    return total(day for each in found.values() for day in each.days)


def _print_days(found: dict[str, Statement], remark: str) -> None:
    rows = [(day.day, name, day.model, day.tokens) for name, each in found.items() for day in each.days]
    rows.sort(key=lambda row: row[0])
    rows.append(("Total", "", remark, _total(found)))
    print_table(HEADER, ((*row[:3], *map("{:,}".format, astuple(row[3]))) for row in rows), numbers=5)
