"""Git leaves its locks behind when it is killed. Those of a fetch of Airlock's must not stop the next."""

import fcntl
import os
import subprocess
from contextlib import contextmanager

import pytest

from airlock.host import files, layout
from airlock.host.workspace import fetch

COMMIT = "echo new > new; git add new; git commit -qm new; git branch other"
REFS = ".git/refs/remotes/airlock/box"


@contextmanager
def fetch_that_dies_with_its_refs_locked(host):
    """Its git is the real one, and lives on for the length of the block."""
    started = []

    def update(git, tips, deleted=()):
        if tips:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "pass_fds": git.holding}
            started.append(child := subprocess.Popen(git.command("update-ref", "--stdin"), cwd=git.cwd, **pipes))
            print(*(f"update {ref} {tip}" for ref, tip in tips.items()), "prepare", sep="\n", file=child.stdin)
            child.stdin.flush()
            assert child.stdout.readline() == "prepare: ok\n"
            raise SystemExit(137)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fetch, "_update", update)
        host.airlock("fetch", "box", status=137)
    with started[0] as child:
        yield
        child.kill()


def test_the_next_fetch_works_and_leaves_nothing_behind(host, box):
    commit = box.sh(f"{COMMIT}; git rev-parse HEAD")
    with fetch_that_dies_with_its_refs_locked(host):
        assert (host.folder / REFS / "other.lock").exists() and box.mirror.has_work()
    host.airlock("fetch", "box")
    assert host.sh("git rev-parse airlock/box/other") == commit
    assert not list(host.folder.rglob("*.lock"))


def test_a_git_that_outlives_its_fetch_keeps_the_next_waiting(host, box):
    box.sh(COMMIT)
    turn = layout.workspaces(os.geteuid()) / "..refs.lock"
    with fetch_that_dies_with_its_refs_locked(host), pytest.raises(BlockingIOError):
        files.locked(turn, fcntl.LOCK_EX | fcntl.LOCK_NB).__enter__()


def test_a_lock_that_was_there_before_it_stays(host, box):
    box.sh(COMMIT)
    (lock := host.folder / REFS / "main.lock").parent.mkdir(parents=True)
    lock.touch()
    for _ in range(2):
        assert "main.lock" in host.airlock("fetch", "box", status=1).output
