"""airlock exec, shell, attach, console."""

import os
import sys
import time
from collections.abc import Sequence

import click

from airlock.cli._access import sandbox_argument
from airlock.host.layout import SandboxPaths
from airlock.host.operations import entry, sessions
from airlock.host.operations.entry import Request
from airlock.text import printable

root_option = click.option("--root", is_flag=True, help="Run as the guest's root, not as its user.")


class EndsInCommand(click.Command):
    """The second word that is no option starts a guest's command, whose options are its own with or without `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (each for each in self.params if isinstance(each, click.Option) and not each.is_flag)
        with_value = {name for option in options for name in option.opts}
        words = [at for at, word in enumerate(args) if word[:1] != "-" and (not at or args[at - 1] not in with_value)]
        if len(words) > 1 and "--" not in args[: words[1]]:
            args = [*args[: words[1]], "--", *args[words[1] :]]
        return super().parse_args(ctx, args)


@click.command("exec", cls=EndsInCommand)
@sandbox_argument()
@root_option
@click.option(
    "--cwd",
    metavar="FOLDER",
    default="",
    help="Absolute, or relative to the default: /workspace if it has one, else the home folder.",
)
@click.argument("argv", metavar="[--] CMD...", nargs=-1, required=True)
def execute(paths: SandboxPaths, root: bool, cwd: str, argv: Sequence[str]) -> None:
    """Run a command in a sandbox. Exits with its status, or with 125 if it could not be run."""
    sys.exit(sessions.run(paths, Request(argv, root=root, cwd=cwd)))


@click.command()
@sandbox_argument()
@root_option
def shell(paths: SandboxPaths, root: bool) -> None:
    """Open a login shell in a sandbox. It outlives its terminal, and Ctrl-\\ detaches."""
    request = Request((), root=root)
    if sessions.has_terminal():
        sys.exit(sessions.open_session(paths, request, reuses=False))
    sys.exit(sessions.run(paths, request))


@click.command()
@sandbox_argument()
@click.argument("session", type=int, required=False)
@click.option("--list", "lists", is_flag=True, help="Show the sessions and their numbers.")
def attach(paths: SandboxPaths, session: int | None, lists: bool) -> None:
    """Return to a sandbox's session: the newest, unless you give its number. Ctrl-\\ detaches again."""
    if not lists:
        sys.exit(sessions.attach(paths, session))
    for each in sessions.held(paths):
        state = "ended" if each.ended else "attached" if each.attached else "detached"
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.started))
        click.echo(f"{each.number:<3} {state:<9} {started}  {printable(each.command)}")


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
