"""The recipe of `make install`, with stand-ins for sudo, id and Ansible."""

import os
import subprocess
from pathlib import Path

import pytest

MAKEFILE = Path(__file__).parents[2] / "Makefile"


def install(folder, uid, sudo_status, play_status=0):
    (folder / ".venv/bin").mkdir(parents=True)
    play = f'echo "played $*"; exit {play_status}'
    for name, text in {"id": f"echo {uid}", "sudo": f"exit {sudo_status}", "ansible-playbook": play}.items():
        (folder / ".venv/bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / ".venv/bin" / name).chmod(0o755)
    command = ["make", "--file", MAKEFILE, "--assume-old=setup", "install", "OPTIONS=-e a=b"]
    env = {"PATH": f"{folder}/.venv/bin:{os.defpath}"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("uid", "sudo", "option"), [(1000, 1, " --ask-become-pass"), (1000, 0, ""), (0, 1, "")])
def test_it_asks_for_a_password_only_if_sudo_needs_one(tmp_path, uid, sudo, option):
    done = install(tmp_path, uid, sudo)
    assert f"played site.yml{option} -e a=b\n" in done.stdout
    assert (done.returncode, "airlock run claude" in done.stdout) == (0, True)


def test_a_play_that_fails_promises_no_next_step(tmp_path):
    done = install(tmp_path, 1000, 0, play_status=2)
    assert done.returncode and "airlock run" not in done.stdout
