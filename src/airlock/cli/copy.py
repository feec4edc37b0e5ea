"""airlock cp."""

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
    entering, destination = _split(target)
    if len(sources) > 1:
        destination += "/."  # only a folder that exists will do
    status = 0

    def report(path: str, reason: str) -> None:
        nonlocal status
        status = 1
        for line in f"{printable(path)}: {reason}".split("\n"):
            click.echo(f"airlock: {printable(line)}", err=True)

    for source in sources:
        leaving, path = _split(source)
        try:
            if leaving:
                copy_out(leaving, path, destination, report)
            else:
                copy_in(path, entering, destination, report)
        except Failure as failure:
            report(source, str(failure))
        except OSError as error:
            report(source, printable(error))
    ctx.exit(status)


def _split(argument: str) -> tuple[str, str]:
    """The sandbox, which is empty for the host, and the path."""
    match = _IN_GUEST.match(argument)
    return (match[1], match[2] or ".") if match else ("", argument)
