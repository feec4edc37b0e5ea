import re
import subprocess
import sys

import click

from airlock.cli import VERBS, Task, airlock
from tests.unit.approvals.helpers import run

FOR_PROGRAMS = {"ssh-serve", "git-remote", "host"}


def test_help_lists_every_verb_once_under_its_task():
    sections = re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", run("--help").output)
    listed = [(title, verb) for title, rows in sections for verb in re.findall(r"(?m)^  (\w\S*) +\w", rows)]
    hidden = {name for name in VERBS if airlock.get_command(click.Context(airlock), name).hidden}
    wanted = [(task.value, name) for task in Task for name in VERBS if VERBS[name].task is task and name not in hidden]
    assert listed == wanted
    assert hidden >= FOR_PROGRAMS and {title for title, _ in listed} == {task.value for task in Task}


def test_no_verbs_module_is_loaded_before_one_is_chosen():
    script = "import sys, airlock.cli; print([name for name in sys.modules if name.startswith('airlock.cli.')])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
