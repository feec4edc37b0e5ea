"""airlock exec, shell, console."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from airlock.cli._access import sandbox_argument
from airlock.host import entry
from airlock.host.paths import SandboxPaths

_LOGIN_SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -l')

root_option = click.option("--root", is_flag=True, help="Run as the guest's root, not as its user.")


@click.command("exec")
@sandbox_argument()
@root_option
@click.option("--cwd", metavar="FOLDER", help="Default: /workspace if it has one, else the home folder.")
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True)
def execute(place: SandboxPaths, root: bool, cwd: str | None, argv: Sequence[str]) -> None:
    """Run a command in a sandbox. Exits with its status, or with 125 if it could not be run."""
    _become(entry.command(place, argv, root, cwd))


@click.command()
@sandbox_argument()
@root_option
def shell(place: SandboxPaths, root: bool) -> None:
    """Open a login shell in a sandbox."""
    _become(entry.command(place, _LOGIN_SHELL, root))


@click.command()
@sandbox_argument()
def console(place: SandboxPaths) -> None:
    """Attach to a sandbox's text console. Ctrl-a q leaves it."""
    _become(entry.console(place))


@click.command("ssh-serve", hidden=True)
@sandbox_argument()
@click.argument("public_key")
def ssh_serve(place: SandboxPaths, public_key: str) -> None:
    _become(entry.ssh_server(place, public_key))


def _become(command: Sequence[str]) -> None:
    os.execvp(command[0], list(command))


COMMANDS = [execute, shell, console, ssh_serve]
