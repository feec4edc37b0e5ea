"""The `airlock` command: which verbs there are, and who may use each."""

import importlib
import os
import sys
from enum import Enum, auto

import click

from airlock.host import layout
from airlock.library.backend import Failure
from airlock.text import printable


class Who(Enum):
    ANYONE = auto()  # runs with the caller's own rights
    OWNER = auto()  # runs as root, for the owner of the sandbox that it names
    ROOT = auto()


VERBS = {
    "list": ("status", Who.OWNER),
    "status": ("status", Who.OWNER),
    "start": ("power", Who.OWNER),
    "stop": ("power", Who.OWNER),
    "rm": ("power", Who.ROOT),
    "reset-spending": ("power", Who.ROOT),
    "snapshot": ("snapshot", Who.OWNER),
    "shell": ("enter", Who.OWNER),
    "exec": ("enter", Who.OWNER),
    "console": ("enter", Who.OWNER),
    "diff": ("work", Who.ANYONE),
    "apply": ("work", Who.ANYONE),
    "fetch": ("work", Who.ANYONE),
    "kept": ("work", Who.ANYONE),
    "discard": ("work", Who.ANYONE),
    "refresh": ("refresh", Who.OWNER),
    "git-remote": ("git_remote", Who.ANYONE),
    "cp": ("copy", Who.ANYONE),
    "ssh-config": ("ssh", Who.ANYONE),
    "ssh-serve": ("enter", Who.OWNER),
    "logs": ("logs", Who.OWNER),
    "audit": ("logs", Who.OWNER),
    "usage": ("usage", Who.OWNER),
    "report": ("report", Who.ROOT),
    "verify": ("verify", Who.ANYONE),
    "explain": ("explain", Who.OWNER),
    "probe": ("probe", Who.OWNER),
    "proposals": ("proposals", Who.OWNER),
    "approve": ("proposals", Who.ROOT),
    "deny": ("proposals", Who.ROOT),
    "revoke": ("proposals", Who.ROOT),
    "suggest": ("learn", Who.OWNER),
    "open": ("learn", Who.ROOT),
    "quarantine": ("quarantine", Who.OWNER),
    "release": ("quarantine", Who.ROOT),
    "presets": ("catalog", Who.ANYONE),
    "packages": ("catalog", Who.ANYONE),
    "doctor": ("doctor", Who.ROOT),
    "host": ("host", Who.ROOT),
}
OWN_FAILURE = 125  # `exec` and `shell` keep every lower status for the guest's command


def _expected_errors() -> tuple[type[Exception], ...]:
    """Called only once something is raised, so that `exec` does not wait for the policy code to load."""
    from airlock.library.compiler import Contradictory
    from airlock.library.profile import Invalid

    return Failure, Invalid, Contradictory, OSError, click.ClickException


class Verbs(click.Group):
    """Imports only the verb that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            return None
        members = vars(importlib.import_module(f"airlock.cli.{VERBS[cmd_name][0]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except _expected_errors() as error:
            enters_guest = ctx.invoked_subcommand in ("exec", "shell")
            if isinstance(error, click.ClickException):
                error.show()
                ctx.exit(OWN_FAILURE if enters_guest else error.exit_code)
            for line in str(error).splitlines():
                click.echo(f"airlock: {printable(line)}", err=True)
            ctx.exit(OWN_FAILURE if enters_guest else 1)


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--as-owner", is_flag=True, hidden=True)
@click.pass_context
def airlock(ctx: click.Context, as_owner: bool) -> None:
    """Use and inspect the sandboxes on this host. The playbook site.yml creates and changes them."""
    verb = str(ctx.invoked_subcommand)
    who = VERBS[verb][1]
    if who is not Who.ANYONE:
        os.umask(0o022)  # the other verbs write the caller's own files, as the caller's other tools do
    if as_owner:
        if who is not Who.OWNER:
            raise Failure(f"only root can run `airlock {verb}`; use sudo")
        ctx.obj = int(os.environ["SUDO_UID"])
    elif os.geteuid() and who is not Who.ANYONE and not {"-h", "--help"} & set(sys.argv[2:3]):
        os.execvp("sudo", ["sudo", "--non-interactive", layout.OWNER_COMMAND, *sys.argv[1:]])


def main() -> None:
    airlock(prog_name="airlock")
