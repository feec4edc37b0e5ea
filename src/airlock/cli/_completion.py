"""Tab completion for bash, zsh and fish. click completes verbs and options, and this adds the caller's own names.

It runs with the caller's rights, and gets the names from `airlock list` and `airlock templates`, whose sudo never
asks for a password. An argument is completed by what the verb's help calls it, so a new verb needs nothing here.
"""

import json
import os
import subprocess
from contextlib import suppress
from copy import copy

import click
from click.shell_completion import CompletionItem, shell_complete

from airlock.cli import Verbs, airlock
from airlock.host import layout

VARIABLE = "_AIRLOCK_COMPLETE"
_WAIT_SECONDS = 10


class _Names(click.types.StringParamType):
    def __init__(self, *verbs: str) -> None:
        self._verbs = verbs

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        names = dict.fromkeys(name for verb in self._verbs for name in _listed_by(verb))
        return [CompletionItem(name) for name in names if name.startswith(incomplete)]


def _listed_by(verb: str) -> list[str]:
    command = [layout.COMMAND, verb, "--json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_WAIT_SECONDS, check=True)
    return [each["name"] for each in json.loads(done.stdout)]


_TYPES = {
    "NAME": _Names("list"),
    "TEMPLATE": _Names("templates"),
    "NAME|TEMPLATE": _Names("list", "templates"),
    "SOURCE": click.Path(),
    "TARGET": click.Path(),
}


class _CompletingVerbs(Verbs):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = super().get_command(ctx, cmd_name)
        return command and _completing(command)


def _completing(original: click.Command) -> click.Command:
    """A copy that is only for completing."""
    command = copy(original)
    command.params = list(map(copy, original.params))
    for parameter in command.params:
        parameter.callback = None  # some read the host's state, which only root can
        if isinstance(parameter, click.Argument):
            parameter.type = _TYPES.get(parameter.human_readable_name.strip("[]."), parameter.type)
    if isinstance(command, click.Group):
        command.commands = {name: _completing(each) for name, each in command.commands.items()}
    return command


def complete() -> None:
    instruction = os.environ.pop(VARIABLE)  # or `airlock list` would complete too
    with suppress(Exception):  # a message would land in the middle of the line that is being typed
        verbs = _CompletingVerbs(params=airlock.params, context_settings=airlock.context_settings)
        shell_complete(verbs, {}, "airlock", VARIABLE, instruction)
