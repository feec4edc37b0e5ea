"""airlock cp."""

from __future__ import annotations

import re
from collections.abc import Sequence

import click

from airlock.copy.inward import copy_in
from airlock.copy.outward import copy_out
from airlock.library.backend import Failure
from airlock.text import printable

_IN_GUEST = re.compile(r"([A-Za-z][A-Za-z0-9-]*):(.*)", re.DOTALL)


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.argument("target")
@click.pass_context
def cp(ctx: click.Context, sources: Sequence[str], target: str) -> None:
    """Copy files and folders into or out of a sandbox, as `cp -r` does. Write the sandbox's side as NAME:PATH."""
    if not all((*sources, target)):
        raise click.UsageError("a path is empty; write . for the current folder")
    if any(bool(_IN_GUEST.match(source)) == bool(_IN_GUEST.match(target)) for source in sources):
        raise click.UsageError("write exactly one side as NAME:PATH; ./ in front keeps a name with a colon local")
    problems = _Problems()
    for source in sources:
        try:
            _copy(source, target, len(sources) > 1, problems)
        except Failure as failure:
            problems.report(source, str(failure))
        except OSError as error:
            problems.report(source, printable(error))
    ctx.exit(1 if problems.seen else 0)


class _Problems:
    seen = False

    def report(self, path: str, reason: str) -> None:
        self.seen = True
        for line in f"{printable(path)}: {reason}".split("\n"):
            click.echo(f"airlock: {printable(line)}", err=True)


def _copy(source: str, target: str, several: bool, problems: _Problems) -> None:
    (leaving, path), (entering, destination) = _split(source), _split(target)
    if several:
        destination += "/."  # only a folder that exists will do
    if leaving:
        copy_out(leaving, path, destination, problems.report)
    else:
        copy_in(path, entering, destination, problems.report)


def _split(argument: str) -> tuple[str, str]:
    """The sandbox, which is empty for the host, and the path."""
    match = _IN_GUEST.match(argument)
    return (match[1], match[2] or ".") if match else ("", argument)
