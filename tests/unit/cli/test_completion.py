"""The shipped scripts in real shells, over the real command. Only the host's answers are made up."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from airlock.cli import _completion, airlock
from airlock.host import layout
from airlock.host.apply import uninstall

ROLE = Path(__file__).parents[3] / "roles/guard"
HOST = """#!/bin/sh
case "$*" in
"list --json") echo '[{"name": "app-one"}, {"name": "web"}]' ;;
"templates --json") echo '[{"name": "claude"}, {"name": "shell"}]' ;;
esac
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    script = f"from airlock import cli; cli.layout.COMMAND = {str(tmp_path / 'host')!r}; cli.main()"
    launcher = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", script])} "$@"\n'
    for name, text in {"host": HOST, "airlock": launcher}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(layout, "COMMAND", str(tmp_path / "host"))
    return tmp_path / "host"


@pytest.fixture
def offered(host, monkeypatch, capfd):
    def complete(line):
        words = line.split(" ")
        for name, value in {"_AIRLOCK_COMPLETE": "bash_complete", "COMP_WORDS": line}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("COMP_CWORD", str(len(words) - 1))
        _completion.complete()
        out, err = capfd.readouterr()
        assert err == ""
        return [each.removeprefix("plain,") for each in out.split()]

    return complete


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("airlock sto", ["stop"]),
        ("airlock ssh", ["ssh-config"]),
        ("airlock exec --ro", ["--root"]),
        ("airlock exec ", ["app-one", "web"]),
        ("airlock exec --root w", ["web"]),
        ("airlock exec web -- ", []),
        ("airlock port web ", []),
        ("airlock login ", ["app-one", "web", "claude", "shell"]),
        ("airlock diff a", ["app-one"]),
        ("airlock usage w", ["web"]),
        ("airlock snapshot restore w", ["web"]),
        ("airlock snapshot restore web ", []),
        ("airlock cp ", ["file,"]),
        ("airlock stop 'unclosed --x", []),
    ],
)
def test_verbs_options_and_names_are_completed(offered, line, expected):
    assert offered(line) == expected


def test_a_template_is_completed_for_any_verb_that_takes_one(offered, monkeypatch):
    command = click.Command("stop", params=[click.Argument(["template"])])
    monkeypatch.setattr("airlock.cli.power.stop", command)
    assert offered("airlock stop c") == ["claude"]


def test_completing_leaves_the_check_of_a_name_in_place(offered):
    offered("airlock stop ")
    assert airlock.get_command(click.Context(airlock), "stop").params[0].callback


@pytest.mark.parametrize("answer", ["echo 'sudo: a password is required' >&2; exit 1", "echo '{'", "echo 7"])
def test_a_host_that_gives_no_names_is_met_with_silence(offered, host, answer):
    host.write_text(f"#!/bin/sh\n{answer}\n")
    assert offered("airlock stop ") == []


def test_a_real_bash_completes_with_the_shipped_script(host):
    script = """source "$1"; COMP_WORDS=(airlock stop a) COMP_CWORD=2
    function=$(complete -p airlock | sed 's/.*-F \\([^ ]*\\).*/\\1/'); $function airlock; echo "${COMPREPLY[@]}" """
    done = subprocess.run(
        [shutil.which("bash"), "-c", script, "-", ROLE / "files/completion.bash"], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("app-one\n", "")


def test_uninstalling_removes_the_scripts_that_the_role_installs():
    installed = yaml.safe_load((ROLE / "vars/main.yml").read_text())["guard_files"]
    assert {path for path, text in installed.items() if "completion" in text} == set(uninstall._COMPLETIONS)
