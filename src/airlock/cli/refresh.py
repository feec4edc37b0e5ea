"""airlock refresh: root's part of `diff`, `apply` and `fetch`. It is not for people."""

from __future__ import annotations

import click

from airlock.cli._access import sandbox_argument
from airlock.host import lifecycle, private_copy
from airlock.host.paths import SandboxPaths


@click.command(hidden=True)
@sandbox_argument()
@click.option("--history", is_flag=True)
def refresh(place: SandboxPaths, history: bool) -> None:
    with lifecycle.holding(place) as instance:
        private_copy.refresh(instance, history)


COMMANDS = [refresh]
