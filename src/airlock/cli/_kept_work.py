"""What the verbs that delete a guest's files share."""

import click

from airlock.host.layout import SandboxPaths
from airlock.host.operations.private_copy import KeptWork
from airlock.text import printable

force_option = click.option("--force", is_flag=True, help="Go ahead even if the work in its copy cannot be kept.")


def report_kept(paths: SandboxPaths, work: KeptWork) -> None:
    if work.failure:
        click.echo(f"Its latest work could not be kept: {printable(work.failure)}", err=True)
    if work.kept:
        click.echo(f"Its work is kept as {work.kept}; `airlock fetch {paths.name}` gets it.", err=True)
