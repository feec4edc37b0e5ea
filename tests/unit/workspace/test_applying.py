"""airlock diff and apply."""

import errno
import itertools
import os
import signal

import pytest

from airlock.host.state import copied
from tests.unit.workspace.helpers import contents

EVERY_KIND = "sed -i 1d src/main; rm README; mkdir -p README/a; echo x > README/a/x; ln -s src link; rm .gitignore"


def test_diff_is_a_patch_of_all_changes_committed_or_not_since_the_last_apply(host, box):
    box.sh("echo one >> README; git commit -qam one; printf 'a\\tb\\r\\n\\351\\n' > new; echo secret > .env")
    (host.home / "patch").write_bytes(host.airlock("diff", "box").stdout_bytes)
    assert host.sh("git apply --numstat ~/patch; git apply ~/patch 2>&-") == "1\t0\tREADME\n2\t0\tnew\n"
    assert (host.folder / "new").read_bytes() == b"a\tb\r\n\xe9\n"
    assert "2 files changed, 3 insertions" in host.airlock("diff", "box", "--stat").stdout
    assert host.airlock("apply", "box").stdout == "Nothing to apply.\n"
    assert host.airlock("diff", "box").stdout == ""
    box.sh("rm new")
    assert host.airlock("apply", "box").stdout.startswith("D new\n")


def test_apply_merges_with_the_owners_edits_keeps_permissions_and_writes_nothing_in_git(host, box):
    box.sh("sed -i s/^2$/two/ src/main; chmod +x src/main; git commit -qam two")
    host.sh("sed -i s/^29$/mine/ src/main; chmod 640 src/main; echo mine > notes")
    before = host.sh("find .git -printf '%p %T@ %C@\\n'")
    host.airlock("diff", "box")
    host.airlock("apply", "box")
    assert host.sh("grep -n '[a-z]' src/main notes; stat -c %a src/main; ls -A").split() == [
        *("src/main:2:two", "src/main:29:mine", "notes:1:mine", "750"),
        *(".git", ".gitignore", "README", "notes", "src"),
    ]
    assert host.sh("find .git -printf '%p %T@ %C@\\n'") == before


def test_a_file_that_the_guest_starts_to_ignore_is_deleted_only_if_the_owner_never_had_it(host, box):
    box.sh("echo a | tee applied; git rm -q --cached README")
    host.airlock("apply", "box")
    box.sh("mkdir build; echo a > build/out")
    host.airlock("diff", "box")
    box.sh("printf 'README\\napplied\\nbuild\\n' >> .gitignore")
    assert host.airlock("apply", "box").stdout.startswith("M .gitignore\nApplied 1 change")


@pytest.mark.parametrize(
    ("guest", "owner", "cause"),
    [
        ("echo a >> README", "echo b >> README", "README: you and the guest both changed the same lines"),
        ("printf 'a\\0' >> README", "sed -i 1d README", "README: you and the guest both changed it, and it is not"),
        ("echo a >> README", "rm README", "README: you deleted it"),
        ("rm README", "echo b >> README", "README: you changed it, and the guest deleted it"),
        ("echo a > .env; git add -f .env", "echo key > .env", ".env: you and the guest both added it"),
        ("mkdir out; echo a > out/key", "mkdir ~/keys; ln -s ~/keys out", "out/key: your out is a link"),
        ("mkdir out; echo a > out/pre-commit", "ln -s .git/hooks out", "your out is a link"),
        ("rm -r src; echo a > src", "touch src/.env", "src: yours is a folder that holds other files"),
        ("echo a > pipe", "mkfifo pipe", "pipe: yours is neither a file nor a link"),
        ("git init -q --bare docs; touch docs/refs/a docs/objects/a", "", "git would take docs for a repository"),
        ("mkdir d; echo ref: > d/HEAD; echo .. > d/commondir", "", "git would take d for a repository"),
        ("mkdir -p b/hooks; touch b/hooks/update", "git init -q --bare b", "git would take b for a repository"),
        ("mkdir .airlock-apply-1; touch .airlock-apply-1/0", "", "nothing is ever written there"),
    ],
)
def test_one_obstacle_stops_every_change_and_is_named(host, box, guest, owner, cause):
    box.sh(f"{guest}; echo fine > fine")
    host.sh(owner)
    before = contents(host.home, but="")
    assert cause in host.airlock("apply", "box", status=1).stderr
    assert contents(host.home, but="") == before
    assert "+fine" in host.airlock("diff", "box").stdout


def test_a_nested_repository_arrives_as_plain_files(host, box):
    box.sh("""
        git init -q 'in "ner"'; cd in*; echo a > a; git add a; git commit -qm a; git init -q é%s; echo b > é%s/b
        git config core.fsmonitor 'touch ~/ran'; git config -f ../.git/config core.fsmonitor 'touch ~/ran'
    """)
    host.airlock("apply", "box")
    assert host.sh("git status >/dev/null; find in* -type f | sort; ls ~") == 'in "ner"/a\nin "ner"/é%s/b\napp\n'


@pytest.mark.parametrize("hooks", ["tools/hooks/", "$PWD/tools/hooks", "'~/app/tools/hooks'"])
def test_both_name_the_files_that_tools_run_unasked(host, hooks):
    host.sh(f"git init -q; git config core.hooksPath {hooks}")
    risky = [
        ".envrc",
        ".github/workflows/ci.yml",
        ".husky/pre-commit",
        "tools/hooks/pre-push",
        "web/.vscode/tasks.json",
    ]
    risky = sorted([*risky, ".claude/settings.json", ".mcp.json"])
    made = " ".join([*risky, ".github/CODEOWNERS", "envrc.py"])
    host.guest().copy().sh(f"for file in {made}; do mkdir -p $(dirname $file); touch $file; done; ln -s /etc etc")
    for verb in ("diff", "apply"):
        named = [line.strip() for line in host.airlock(verb, "box").stderr.splitlines() if line.startswith(" ")]
        assert named == [*risky, "etc"]


def test_the_guests_text_reaches_no_terminal_as_escapes(host, box):
    box.sh(r"mkdir .vscode; printf 'a\033]0;t\007\rb\342\200\256\302\233\n' > $(printf '.vscode/\033[2J')")
    shown = "".join(each.stdout + each.stderr for each in (host.airlock(verb, "box") for verb in ("diff", "apply")))
    assert r"+a\x1b]0;t\x07\rb\u202e\x9b" in shown and r"A .vscode/\x1b[2J" in shown
    assert shown.replace("\n", "").replace("\t", "").isprintable()


def test_what_the_guest_changes_after_a_review_is_named_or_left_out(host, box):
    assert "run `airlock diff box` first" in host.airlock("apply", "box", "--reviewed", status=1).stderr
    box.sh("echo fine > run")
    host.airlock("diff", "box")
    box.sh("echo swapped > run")
    host.airlock("fetch", "box")
    host.airlock("apply", "box", "--reviewed")
    assert host.sh("cat run") == "fine\n"
    host.airlock("diff", "box")
    box.sh("echo again > run")
    assert host.airlock("apply", "box").stderr.endswith("(--reviewed leaves that out):\n  run\n")


def at_rename(monkeypatch, number, fault):
    real, count = os.rename, itertools.count()

    def rename(*names, **folders):
        if folders and next(count) == number:
            fault()
        real(*names, **folders)

    monkeypatch.setattr(os, "rename", rename)


@pytest.mark.parametrize("number", range(5))
def test_an_error_at_any_step_undoes_those_before_it(host, box, monkeypatch, number):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    box.sh(EVERY_KIND)
    host.sh("echo mine >> src/main")
    listing = "find . -name .git -prune -o -type d -printf '%p %m\\n' -o -printf '%p %m %s %T@\\n' | sort"
    before = host.sh(listing), contents(host.folder)
    at_rename(monkeypatch, number, fail)
    assert "nothing was changed" in host.airlock("apply", "box", status=1).stderr
    assert (host.sh(listing), contents(host.folder)) == before
    assert "Applied 5 changes" in host.airlock("apply", "box").stdout


@pytest.mark.parametrize("number", range(5))
def test_an_apply_that_is_killed_at_any_step_is_finished_by_the_next(host, box, monkeypatch, number):
    box.sh(EVERY_KIND)
    host.sh("echo mine >> src/main")
    if not (child := os.fork()):
        try:
            at_rename(monkeypatch, number, lambda: os.kill(os.getpid(), signal.SIGKILL))
            host.airlock("apply", "box")
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    host.airlock("apply", "box")
    box.sh("echo mine >> src/main")
    assert contents(host.folder) == contents(box.workspace)


def test_a_file_that_the_owner_saves_during_an_apply_is_not_overwritten(host, box, monkeypatch):
    box.sh("echo a >> README; echo a >> src/main")
    at_rename(monkeypatch, 0, lambda: host.sh("echo just saved > src/main"))
    assert "src/main was edited just now" in host.airlock("apply", "box", status=1).stderr
    assert host.sh("cat README src/main") == "read me\nmore\njust saved\n"


def test_a_folder_that_has_moved_is_named_with_into(host, box):
    box.sh("echo a > a")
    moved = host.folder.rename(host.home / "moved")
    assert "--into" in host.airlock("apply", "box", status=1).stderr
    host.airlock("apply", "box", "--into", str(moved))
    assert contents(moved) == contents(box.workspace)


def test_changes_count_from_a_commit_that_the_owner_sent_in(host, box):
    host.sh(f"seq 9 > sent; git rm -q README; git add sent; git commit -qm sent; git push -q {box.workspace} main")
    assert host.airlock("diff", "box").stdout == ""
    for line in ("one", "two"):
        box.sh(f"echo {line} >> sent")
        assert host.airlock("apply", "box").stdout.startswith("M sent\nApplied 1 change")
    assert contents(host.folder) == contents(box.workspace)


def test_changes_count_from_a_commit_that_the_owner_merged(host, box):
    box.sh("echo a > bad; sed -i 1d src/main; git add -A; git commit -qm bad")
    host.airlock("fetch", "box")
    host.sh("git commit -q --allow-empty -m mine; git merge -q --no-edit airlock/box")
    box.sh("git revert --no-edit HEAD; echo z > z")
    assert host.airlock("apply", "box").stdout.startswith("D bad\nM src/main\nA z\n")
    assert contents(host.folder) == contents(box.workspace)


def test_a_look_at_the_guests_branch_hides_nothing_from_a_later_apply(host, box):
    box.sh("echo a > a; git add a; git commit -qm a")
    host.airlock("fetch", "box")
    host.sh("git checkout -q airlock/box")
    assert host.airlock("diff", "box").stdout == ""
    host.sh("git checkout -q main")
    assert host.airlock("apply", "box").stdout.startswith("A a\n")


def test_each_folder_that_a_guests_links_can_reach_is_remembered_after_the_guest_is_gone(host, box):
    assert copied.folders() == {host.folder}
    host.sh("git clone -q . ../other")
    box.sh("ln -s ../private ref")
    host.airlock("apply", "box", "--into", str(host.home / "other"))
    host.airlock("discard", box.remove())
    assert copied.folders() == {host.folder, host.home / "other"}
