"""airlock exec, shell, console."""

import os
from collections.abc import Sequence

import click

from airlock.cli._access import sandbox_argument
from airlock.host.layout import SandboxPaths
from airlock.host.operations import entry

_LOGIN_SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -l')

root_option = click.option("--root", is_flag=True, help="Run as the guest's root, not as its user.")


@click.command("exec")
@sandbox_argument()
@root_option
@click.option("--cwd", metavar="FOLDER", help="Default: /workspace if it has one, else the home folder.")
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True)
def execute(paths: SandboxPaths, root: bool, cwd: str | None, argv: Sequence[str]) -> None:
    """Run a command in a sandbox. Exits with its status, or with 125 if it could not be run."""
    _become(entry.command(paths, argv, root, cwd))


@click.command()
@sandbox_argument()
@root_option
def shell(paths: SandboxPaths, root: bool) -> None:
    """Open a login shell in a sandbox."""
    _become(entry.command(paths, _LOGIN_SHELL, root))


@click.command()
@sandbox_argument()
def console(paths: SandboxPaths) -> None:
    """Attach to a sandbox's text console. Ctrl-a q leaves it."""
    _become(entry.console(paths))


@click.command("ssh-serve", hidden=True)
@sandbox_argument()
@click.argument("public_key")
def ssh_serve(paths: SandboxPaths, public_key: str) -> None:
    _become(entry.ssh_server(paths, public_key))


def _become(command: Sequence[str]) -> None:
    os.execvp(command[0], list(command))
