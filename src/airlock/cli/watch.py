"""airlock watch."""

import os
import sys

import click

from airlock.cli._access import sandbox_argument
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure


@click.command()
@sandbox_argument(required=False)
def watch(paths: SandboxPaths | None) -> None:
    """Watch states, traffic, tokens, denials and proposals live.

    The arrow keys choose a proposal or a denial. Root then decides with one key: `a` allows it for 8 hours, `A` until
    it is revoked, and `d` denies a proposal. `q` quits.
    """
    name = paths.name if paths else ""
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise Failure(
            "`airlock watch` needs a terminal that can move its cursor; without one, use `airlock list`,"
            f" `airlock proposals` and `airlock logs {name or 'NAME'} --follow`, which all take --json"
        )
    from airlock.cli._watch import app  # only now, since `airlock --help` loads every verb

    app.run(name)
