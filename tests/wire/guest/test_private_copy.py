"""The private copy with the programs that the unit tests cannot count on, and with files larger than its memory."""

import shutil
from dataclasses import replace

import pytest

from airlock.host.workspace import git
from tests.unit.workspace.helpers import REPOSITORY, contents, new_host

APPLETS = "sh awk sed sort tar cp mv rm rmdir ln cat mkdir mktemp chown stat df date sync printf"


@pytest.fixture
def host():
    with new_host() as host:
        yield host


def test_a_guest_needs_only_git_and_busybox(host):
    host.sh(f"{REPOSITORY} git init -q 'in \"ner\"'; long=$(printf %0150d 0); mkdir $long; echo a > $long/é")
    box, tools = host.guest(), host.top / "busybox"
    tools.mkdir()
    for applet in APPLETS.split():
        (tools / applet).symlink_to(shutil.which("busybox"))
    box.transfer = replace(box.transfer, command=lambda argv, root: box.command([f"{tools}/sh", *argv[1:]], root))
    box.path = str(tools)
    box.copy().sh(r"git stash -qu; git stash apply -q; echo a > $(printf '\377'); cd in*; echo b > 'b\"'")
    host.airlock("apply", "box")
    assert contents(host.folder) == contents(box.workspace)
    assert "airlock/box.stash/0" in host.airlock("fetch", "box").stdout


def test_lfs_files_go_in_with_their_content_and_every_new_version_comes_back(host):
    host.sh("git init -q; git lfs install; git lfs track '*.bin'; echo one > a.bin; git add .; git commit -qm one")
    box = host.guest().copy()
    assert box.sh("git lfs install >&2; git status --porcelain; git lfs fsck >&2; cat a.bin") == "one\n"
    box.sh("echo two > a.bin; git commit -qam two; echo three > a.bin")
    assert host.airlock("fetch", "box").stderr == ""
    assert (
        host.sh("for ref in airlock/box/main airlock/box; do git checkout -q $ref; cat a.bin; done") == "two\nthree\n"
    )
    assert box.remove() == ""


def test_no_whole_file_is_held_in_memory_on_either_side(host, monkeypatch):
    """Each file has 64 MiB, and each process may use 48."""
    host.sh("""
        git init -q; yes delta | head -c 65M > delta; git add .; git commit -qm longer; truncate -s 64M delta
        git commit -qam shorter; git gc -q
        git rev-parse :delta | git cat-file --batch-check='%(deltabase)' | grep '[^0]'
        yes loose | head -c 64M > loose; git add loose; git commit -qm loose; yes new | head -c 64M > untracked
    """)
    limit = ("prlimit", f"--data={48 << 20}")
    monkeypatch.setattr(git, "_LIMITS", limit)
    box = host.guest()
    box.transfer = replace(box.transfer, command=lambda argv, root: [*limit, *box.command(argv, root)])
    box.copy().sh("echo more >> untracked")
    host.airlock("apply", "box")
    host.airlock("fetch", "box")
    assert box.sh("cksum *") == host.sh("cksum *")
    assert (host.folder / "untracked").stat().st_size == (64 << 20) + 5
