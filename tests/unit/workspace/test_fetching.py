"""airlock fetch, and work that outlasts its guest."""

import json
import os
import shutil
import time

import pytest

from airlock.host.workspace.mirror import GRACE_SECONDS, Mirror
from tests.unit.workspace.helpers import REPOSITORY, contents

REFS = "git for-each-ref --format='%(refname:lstrip=2) %(subject)' refs/remotes"


def test_fetch_gives_each_branch_and_all_there_is_and_changes_nothing_else(host, box):
    box.sh("""
        git checkout -qb fix/a; echo a > a; git add a; git commit -qm a; git tag -am tagged v1
        echo stashed >> a; git stash -qm later; echo b > b; rm README; echo secret > .env
    """)
    before, status = contents(host.folder, but=""), box.sh("git status --porcelain; git for-each-ref")
    assert "airlock/box/fix/a" in host.airlock("fetch", "box").stdout
    assert host.sh(REFS).splitlines() == [
        "airlock/box.stash/0 On fix/a: later",
        "airlock/box.tags/v1 tagged",
        "airlock/box/HEAD Work that was not committed",
        "airlock/box/fix/a a",
        "airlock/box/main second",
    ]
    assert (
        host.sh("git diff --name-status airlock/box/fix/a airlock/box; git fsck --no-dangling") == "D\tREADME\nA\tb\n"
    )
    changed = {path for path, entry in contents(host.folder, but="").items() if before.get(path) != entry}
    assert all(path.startswith((".git/objects/", ".git/refs/remotes/", ".git/logs/refs/remotes/")) for path in changed)
    assert box.sh("git status --porcelain; git for-each-ref") == status
    assert not any(each["changed"] for each in json.loads(host.airlock("fetch", "box", "--json").stdout))


def test_two_guests_work_side_by_side_and_both_are_merged(host, box):
    other = host.guest("other").copy()
    box.sh("sed -i s/^2$/two/ src/main; git commit -qam two")
    other.sh("sed -i s/^29$/many/ src/main")
    for name in ("box", "other"):
        host.airlock("fetch", name)
        host.sh(f"git merge -q --no-edit airlock/{name}")
    assert host.sh("grep '[a-z]' src/main; git status --porcelain") == "two\nmany\n"
    assert host.sh("git rev-parse airlock/box") == box.sh("git rev-parse HEAD")


@pytest.mark.parametrize(
    "work",
    [
        "echo a > untracked",
        "git checkout -qb side; git commit -q --allow-empty -m a; git checkout -q main",
        "git checkout -q --detach; git commit -q --allow-empty -m a",
        "echo a >> README; git stash -q",
    ],
)
def test_work_is_kept_until_it_is_fetched_and_a_while_longer(host, box, work):
    box.sh(work)
    name = box.remove()
    shutil.rmtree(box.root)
    host.sh("git commit -q --amend -m rewritten; git reflog expire --expire=now --all; git gc -q --prune=now")

    def age():
        os.utime(Mirror.named(name).path, (0, time.time() - GRACE_SECONDS - 1))
        host.guest("another").copy().remove()
        return [each["taken"] for each in json.loads(host.airlock("kept", "--json").stdout)]

    assert age() == [False]
    host.airlock("fetch", "box")
    assert host.sh("git rev-list --count --remotes; git fsck --no-dangling") in ("3\n", "4\n")
    assert name in host.airlock("kept").stdout
    assert age() == []


@pytest.mark.parametrize("taken_by", ["fetch", "apply"])
def test_nothing_is_kept_of_work_that_the_owner_has(host, box, taken_by):
    box.sh("echo a > a")
    host.airlock(taken_by, "box")
    assert box.remove() == "" and not box.mirror.path.exists()
    assert "you have no private copy" in host.airlock("fetch", "box", status=1).stderr


def test_commits_are_kept_though_their_files_were_applied(host, box):
    box.sh("echo a >> README; git commit -qam a")
    host.airlock("apply", "box")
    assert box.remove()


def test_kept_work_can_be_shown_applied_and_discarded(host, box):
    assert "no work of box is kept" in host.airlock("discard", "box", status=1).stderr
    box.sh("echo a > a")
    name = box.remove()
    host.guest().copy()
    assert name in host.airlock("diff", "box").stderr
    assert "+a" in host.airlock("diff", name).stdout
    assert host.airlock("apply", name).stdout.startswith("A a\n")
    assert host.airlock("discard", "box").stdout == f"Discarded {name}.\n"
    assert Mirror.kept() == [] and box.mirror.exists()


def test_a_later_guest_of_the_same_name_overwrites_no_earlier_work(host, box):
    for number in (1, 2, 3):
        box.sh(f"git commit -q --allow-empty -m 'work {number}'")
        if number == 1:
            host.airlock("fetch", "box")
        if number < 3:
            box.remove()
            box = host.guest().copy()
    host.airlock("fetch", "box")
    assert {line.split(" ", 1)[1] for line in host.sh(REFS).splitlines()} == {"work 1", "work 2", "work 3"}
    assert host.sh("git log -1 --format=%s airlock/box") == "work 3\n"


def test_a_branch_that_the_guest_drops_stays_even_when_its_name_is_needed(host, box):
    box.sh("git checkout -qb a; git commit -q --allow-empty -m old")
    host.airlock("fetch", "box")
    box.sh("git checkout -q main; git branch -qD a; git branch a/b; git update-ref refs/heads/HEAD/x main")
    host.airlock("fetch", "box")
    assert host.sh("git log --remotes --format=%s | sort; git log -1 --format=%s airlock/box/a/b").split() == [
        *("first", "old", "second", "second")
    ]


def test_after_a_restore_the_undone_work_is_kept_and_what_was_applied_is_not_taken_back(host, box):
    shutil.copytree(box.root, host.top / "snapshot", symlinks=True)
    box.sh("echo a > applied")
    host.airlock("apply", "box")
    box.sh("echo b > undone")
    box.transfer.export(True, 60)
    name = box.transfer.branch_off()
    shutil.rmtree(box.root)
    (host.top / "snapshot").rename(box.root)
    assert box.transfer.has_copy()
    box.sh("echo c > later")
    assert host.airlock("apply", "box").stdout.startswith("A later\nApplied 1 change")
    host.airlock("fetch", "box")
    assert host.sh(f"git show airlock/{name}:undone airlock/box:later; cat applied") == "b\nc\na\n"


def test_a_repository_that_the_agent_made_is_kept_and_one_that_it_only_cloned_is_not_sent(host, box):
    host.sh("git init -q ../upstream; git -C ../upstream commit -q --allow-empty -m theirs")
    box.sh(f"git clone -q {host.home}/upstream read; git init -q made; git -C made commit -q --allow-empty -m mine")
    assert host.airlock("fetch", "box").stderr.endswith("commits:\n  git clone airlock::box/made/\n")
    assert set(Mirror.named(box.remove()).state().refs) == {"", "made/"}


@pytest.mark.parametrize(
    ("hiding", "path"),
    [
        ("git update-index --assume-unchanged README", "README"),
        ("git clone -q . read", "read/README"),
        ("git worktree add -q side", "side/README"),
    ],
)
def test_a_change_that_no_fetched_commit_holds_is_named_and_kept(host, box, hiding, path):
    box.sh(f"{hiding}; echo work >> {path}")
    assert f"\n  {path}\n" in host.airlock("fetch", "box").stderr
    assert box.remove()
    host.airlock("apply", "box")
    assert host.sh(f"tail -1 {path}") == "work\n"


@pytest.mark.parametrize(
    "damage", ["rm -rf ../store", "rm -rf .git", "git commit -q --amend -m a; git gc -q --prune=now"]
)
def test_files_come_out_whatever_the_agent_did_to_the_repositories(host, box, damage):
    box.sh(f"{damage}; echo a >> README")
    box.remove()
    assert host.airlock("apply", "box").stdout.startswith("M README\nApplied 1 change")


def test_history_that_the_guest_deepened_comes_back_to_a_shallow_clone(host, box):
    host.sh("git clone -q --depth 1 file://$PWD ../shallow")
    deep = host.guest("deep").copy(host.home / "shallow")
    deep.sh("git fetch -q --unshallow; git checkout -qb old HEAD~; git commit -q --allow-empty -m a")
    host.airlock("fetch", "deep")
    assert host.sh("cd ../shallow; git fsck --no-dangling; git log --format=%s airlock/deep/old") == "a\nfirst\n"


def test_a_canary_file_is_no_change(host, box):
    box.sh("echo bait > '[keys] *'; echo a > k")
    box.transfer.export(True, 60, ["[keys] *"])
    state = box.mirror.state()
    for commit in (state.files, state.refs[""]["now"]):
        assert box.mirror.git.run("diff-tree", "--name-only", state.original, commit) == "k"


def test_two_worktrees_of_one_repository_do_not_overwrite_each_others_refs(host):
    host.sh(f"{REPOSITORY} git worktree add -q w.t -b side")
    box = host.guest().copy()
    box.sh("echo top > top; echo inner > w.t/inner")
    host.airlock("fetch", "box")
    assert host.sh("git show airlock/box:top airlock/box.in-w%2Et:inner") == "top\ninner\n"
    assert box.remove() == ""


@pytest.mark.parametrize("verb", ["apply", "fetch"])
def test_a_trial_in_another_clone_uses_nothing_up(host, box, verb):
    host.sh("git clone -q . ../trial")
    box.sh("echo a > a")
    host.airlock(verb, "box", "--into", str(host.home / "trial"))
    assert host.sh("cd ../trial; cat a 2>&- || git show airlock/box:a") == "a\n"
    assert box.remove()
    assert host.airlock("apply", "box").stdout.startswith("A a\n")


def test_work_in_the_agents_worktrees_is_kept_wherever_they_are(host, box):
    box.sh("""
        echo trees >> .git/info/exclude; git worktree add -q --detach trees/a; git worktree add -q --detach ../b
        git -C trees/a commit -q --allow-empty -m mine; rm -r trees/a; echo draft > ../b/draft
    """)
    assert box.remove()
    host.airlock("fetch", "box")
    assert host.sh("git log -1 --format=%s airlock/box.worktrees/1; git show airlock/box.worktrees/2:draft") == (
        "mine\ndraft\n"
    )


def test_a_shallow_or_partial_fetch_in_the_guest_holds_up_no_other_work(host, box):
    host.sh(f"mkdir ../up; cd ../up; {REPOSITORY.replace('read me', 'other')} git config uploadpack.allowFilter true")
    box.sh(f"""
        git fetch -q --depth 1 file://{host.home}/up main:theirs; git commit -q --allow-empty -m mine
        git tag light HEAD~
        git clone -q --filter=blob:none file://{host.home}/up part; git -C part commit -q --allow-empty -m mine
    """)
    assert "so they were not fetched:\n  airlock/box/theirs\n" in host.airlock("fetch", "box").stderr
    assert host.sh("git log -1 --format=%s airlock/box/main; git fsck --no-dangling") == "mine\n"
    assert "airlock/box.tags/light second" in host.sh(REFS)
