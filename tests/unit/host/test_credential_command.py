"""How a credential's command is run. These run real programs, as the tests' user or, under root, as `daemon`."""

import os
import pwd
import select
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from airlock.host import layout
from airlock.host.mounts.sources import add_guest_written
from airlock.host.operations import credential_command
from airlock.host.owner import Owner
from airlock.host.state.store import Build, Guest, Record
from airlock.library.backend import Failure
from airlock.library.profile import Mount, Sandbox

USER = pwd.getpwuid(os.getuid() or pwd.getpwnam("daemon").pw_uid)


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "STATE", tmp_path)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        owner = Owner(USER.pw_name, folder, USER.pw_uid, USER.pw_gid)
        monkeypatch.setattr(Owner, "named", lambda name: owner)
        yield Path(folder)


def run(*argv, mounts=(), **owner):
    sandbox = Sandbox("box")
    sandbox = replace(sandbox, profile=replace(sandbox.profile, mounts=mounts))
    record = Record(sandbox, replace(Owner.named(USER.pw_name), **owner), 0, Guest(Build.of(sandbox)))
    return credential_command.run(argv, record)


def script(path, text="echo printed", interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)
    return path


def test_it_is_the_owner_with_no_way_up_no_input_and_nothing_of_the_callers(home, monkeypatch):
    monkeypatch.setenv("PATH", str(script(home / "callers/env").parent))
    lines = run("sh", "-c", "id -u; pwd; cat; grep NoNewPrivs /proc/self/status > /dev/stdout").stdout.decode().split()
    assert lines == [str(USER.pw_uid), "/", "NoNewPrivs:", "1"]
    variables = dict(line.split("=", 1) for line in run("env").stdout.decode().splitlines())
    assert variables.keys() - {"XDG_RUNTIME_DIR"} == {"HOME", "USER", "LOGNAME", "PATH", "LANG"}
    assert variables["HOME"] == str(home) and "callers" not in variables["PATH"]


def test_its_arguments_arrive_as_written(home):
    words = ["$HOME", "%h", "a b", "~", "*", "`id`;", "", "\n"]
    assert run("printf", "%s|", *words).stdout.decode() == "|".join([*words, ""])


@pytest.mark.parametrize("owner", [{"name": "root"}, {"uid": 0}, {"uid": 4242}])
def test_it_never_runs_as_root_or_for_an_account_that_changed(home, owner):
    with pytest.raises(Failure, match="is root or has changed"):
        run("true", **owner)


def test_the_owners_own_programs_are_found(home):
    script(home / ".local/bin/own"), script(home / "sdk/tool")
    assert run("own").stdout == run("~/sdk/tool").stdout == b"printed\n"
    with pytest.raises(Failure, match=r"is no program.*full path"):
        run("tool")
    with pytest.raises(Failure, match=r"could not start.*#! line"):
        run(str(script(home / "broken", interpreter="/no/such")))


def test_nothing_that_a_guest_could_have_written_is_run(home):
    tool, plain = script(home / "app/tool"), script(home / "bin/planted")
    (home / "link").symlink_to(tool)
    (home / "app/sh").symlink_to("/bin/sh")
    commands = [
        *([str(tool)], ["~/link"], ["planted"], ["sh", str(tool)], ["sh", str(tool)[1:]], ["env", f"A={tool}", "echo"]),
        *(["sh", "-c", "true && ~/app/tool"], [str(script(home / "safe", interpreter=home / "app/sh"))]),
    ]
    assert [run(*argv).fault for argv in commands] == [""] * len(commands)
    assert run(str(tool), mounts=(Mount("~/app", writable=False),)).stdout == b"printed\n"
    with pytest.raises(Failure, match="a guest could have changed"):
        run(str(tool), mounts=(Mount("~/app", writable=True),))
    add_guest_written([tool.parent, plain.parent])
    for argv in commands:
        with pytest.raises(Failure, match="a guest could have changed"):
            run(*argv)
    assert run("env", "planted").fault.startswith("failed with status 127")


def test_nor_is_it_run_by_way_of_another_program(home):
    tool = script(home / "app/tool")
    script(home / "bin/in-a-venv", interpreter=tool)
    (home / "bin/linked").symlink_to(tool)
    by_env = str(script(home / "by-env", interpreter="/usr/bin/env linked"))
    commands = [["env", "A=b", "linked"], ["sh", "-c", "linked | cat"], [by_env], ["env", "in-a-venv"]]
    assert [run(*argv).stdout for argv in commands] == [b"printed\n"] * len(commands)
    add_guest_written([tool.parent])
    for argv in commands:
        with pytest.raises(Failure, match="a guest could have changed"):
            run(*argv)
    loop = script(home / "bin/loop", interpreter=home / "bin/loop")
    assert run("env", "A=b", "echo", "loop", "x" * 5000, "/root/x", str(loop)).fault == ""


def has_ended(pid):
    try:
        handle = os.pidfd_open(int(pid))
    except ProcessLookupError:
        return True
    with os.fdopen(handle) as process:
        return bool(select.select([process], [], [], 30)[0])


def test_a_command_that_hangs_is_ended_with_its_children(home, monkeypatch):
    monkeypatch.setattr(credential_command, "SECONDS", 0.5)
    ran = run("sh", "-c", "sleep 600 & echo $$ $!; wait")
    assert ran.fault.startswith("hung") and all(map(has_ended, ran.stdout.split()))


def test_a_child_that_keeps_the_pipes_holds_nothing_up(home):
    ran = run("sh", "-c", "sleep 600 & echo $!")
    assert not ran.fault and has_ended(ran.stdout)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("yes", "printed over"),
        ("yes >&2", "printed over"),
        ("exit 3", "failed with status 3"),
        ("kill $$", "was killed"),
    ],
)
def test_each_bad_end_is_named(home, text, fault):
    assert run("sh", "-c", text).fault.startswith(fault)
