"""airlock refresh: root's part of `diff`, `apply` and `fetch`. It is not for people."""

import click

from airlock.cli._access import sandbox_argument
from airlock.host.layout import SandboxPaths
from airlock.host.operations import lifecycle, private_copy


@click.command(hidden=True)
@sandbox_argument()
@click.option("--history", is_flag=True)
def refresh(paths: SandboxPaths, history: bool) -> None:
    with lifecycle.holding(paths) as instance:
        private_copy.refresh(instance, history)
