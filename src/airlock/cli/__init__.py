"""The `airlock` command: which verbs there are, and who may use each."""

import importlib
import os
import subprocess
import sys
from enum import Enum, auto
from typing import NamedTuple

import click

from airlock.host import layout
from airlock.library.backend import Failure
from airlock.text import printable


class Who(Enum):
    ANYONE = auto()  # runs with the caller's own rights
    OWNER = auto()  # runs as root, for the owner of the sandbox that it names
    ROOT = auto()


class Task(Enum):
    """The headings of `airlock --help`, in its order. Under each, the verbs keep the order of VERBS."""

    USE = "Run an agent or a command"
    WORK = "Review and take its work"
    MANAGE = "Manage sandboxes"
    WATCH = "See what happened"
    POLICY = "Check and change what is allowed"
    REPAIR = "When something is wrong"


class Verb(NamedTuple):
    module: str
    who: Who
    task: Task


VERBS = {
    "run": Verb("run", Who.OWNER, Task.USE),
    "attach": Verb("enter", Who.OWNER, Task.USE),
    "templates": Verb("run", Who.OWNER, Task.USE),
    "shell": Verb("enter", Who.OWNER, Task.USE),
    "exec": Verb("enter", Who.OWNER, Task.USE),
    "login": Verb("login", Who.OWNER, Task.USE),
    "logout": Verb("login", Who.OWNER, Task.USE),
    "port": Verb("port", Who.OWNER, Task.USE),
    "cp": Verb("copy", Who.ANYONE, Task.USE),
    "ssh-config": Verb("ssh", Who.ANYONE, Task.USE),
    "ssh-serve": Verb("enter", Who.OWNER, Task.USE),
    "console": Verb("enter", Who.OWNER, Task.USE),
    "diff": Verb("work", Who.ANYONE, Task.WORK),
    "apply": Verb("work", Who.ANYONE, Task.WORK),
    "fetch": Verb("work", Who.ANYONE, Task.WORK),
    "refresh": Verb("refresh", Who.OWNER, Task.WORK),
    "kept": Verb("work", Who.ANYONE, Task.WORK),
    "discard": Verb("work", Who.ANYONE, Task.WORK),
    "git-remote": Verb("git_remote", Who.ANYONE, Task.WORK),
    "list": Verb("status", Who.OWNER, Task.MANAGE),
    "status": Verb("status", Who.OWNER, Task.MANAGE),
    "start": Verb("power", Who.OWNER, Task.MANAGE),
    "stop": Verb("power", Who.OWNER, Task.MANAGE),
    "restart": Verb("power", Who.OWNER, Task.MANAGE),
    "rm": Verb("power", Who.OWNER, Task.MANAGE),
    "snapshot": Verb("snapshot", Who.OWNER, Task.MANAGE),
    "watch": Verb("watch", Who.OWNER, Task.WATCH),
    "logs": Verb("logs", Who.OWNER, Task.WATCH),
    "audit": Verb("logs", Who.OWNER, Task.WATCH),
    "usage": Verb("usage", Who.OWNER, Task.WATCH),
    "report": Verb("report", Who.ROOT, Task.WATCH),
    "explain": Verb("explain", Who.OWNER, Task.POLICY),
    "probe": Verb("probe", Who.OWNER, Task.POLICY),
    "allow": Verb("allow", Who.ROOT, Task.POLICY),
    "proposals": Verb("proposals", Who.OWNER, Task.POLICY),
    "approve": Verb("proposals", Who.ROOT, Task.POLICY),
    "deny": Verb("proposals", Who.ROOT, Task.POLICY),
    "revoke": Verb("proposals", Who.ROOT, Task.POLICY),
    "suggest": Verb("learn", Who.OWNER, Task.POLICY),
    "open": Verb("learn", Who.ROOT, Task.POLICY),
    "verify": Verb("verify", Who.ANYONE, Task.POLICY),
    "presets": Verb("catalog", Who.ANYONE, Task.POLICY),
    "packages": Verb("catalog", Who.ANYONE, Task.POLICY),
    "quarantine": Verb("quarantine", Who.OWNER, Task.REPAIR),
    "release": Verb("quarantine", Who.ROOT, Task.REPAIR),
    "reset-spending": Verb("power", Who.ROOT, Task.REPAIR),
    "doctor": Verb("doctor", Who.ROOT, Task.REPAIR),
    "host": Verb("host", Who.ROOT, Task.REPAIR),
}
ENTER_GUEST = ("run", "attach", "exec", "shell")
OWN_FAILURE = 125  # the verbs that enter a guest keep every lower status for the guest's command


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
        members = vars(importlib.import_module(f"airlock.cli.{VERBS[cmd_name].module}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shown = {name: command for name in VERBS if (command := self.get_command(ctx, name)) and not command.hidden}
        width = max(map(len, shown))
        room = formatter.width - width - 6
        for task in Task:
            names = [name for name in shown if VERBS[name].task is task]
            with formatter.section(task.value):
                formatter.write_dl([(name.ljust(width), shown[name].get_short_help_str(room)) for name in names])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (SystemExit, click.exceptions.Exit):
            raise  # ahead of the clause that loads the policy code
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except _expected_errors() as error:
            enters_guest = ctx.invoked_subcommand in ENTER_GUEST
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
    who = VERBS[verb].who
    if who is not Who.ANYONE:
        os.umask(0o022)  # the other verbs write the caller's own files, as the caller's other tools do
    if as_owner:
        if who is not Who.OWNER:
            raise Failure(f"only root can run `airlock {verb}`; use sudo")
        ctx.obj = int(os.environ["SUDO_UID"])
    elif os.geteuid() and who is not Who.ANYONE and not {"-h", "--help"} & set(sys.argv[2:3]):
        _run_as_owner(verb, who)


def _run_as_owner(verb: str, who: Who) -> None:
    if who is Who.ROOT:
        raise Failure(f"only root can run `airlock {verb}`; use sudo")
    sudo = ("sudo", "--non-interactive")
    if subprocess.run([*sudo, "--list", layout.OWNER_COMMAND], capture_output=True, check=False).returncode:
        raise Failure(
            "you have no sandbox on this host, and no template lists you; have your user name put in a template's"
            " `users` or a sandbox's `owner`, and site.yml run again"
        )
    os.execvp(sudo[0], [*sudo, layout.OWNER_COMMAND, *sys.argv[1:]])


def main() -> None:
    if "_AIRLOCK_COMPLETE" in os.environ:
        importlib.import_module("airlock.cli._completion").complete()
    else:
        airlock(prog_name="airlock")
