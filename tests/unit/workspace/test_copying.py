"""What a guest's copy holds, for each kind of folder."""

import os
import pty
from dataclasses import replace

import pytest

from airlock.host.workspace.repository import without_credentials
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from tests.unit.workspace.helpers import REPOSITORY, contents

STATUS = "git status --porcelain --branch --untracked-files=all"
EVERY_OBJECT = "git cat-file --batch-all-objects --batch"
SUBMODULE = """
git init -q ../lib; (cd ../lib; echo code > lib.c; git add -A; git commit -qm lib)
git -c protocol.file.allow=always submodule -q add ../lib vendor/lib; git commit -qm submodule
"""


def secrets_in(guest):
    held = b"".join(content for _, content in contents(guest.root, but="").values())
    objects = guest.sh(f"{EVERY_OBJECT} 2>&1 || true; GIT_DIR=../store {EVERY_OBJECT}")
    return b"hunter2" in held or "hunter2" in objects


def test_the_copy_has_the_history_the_branch_and_every_kind_of_uncommitted_change(host):
    host.sh(REPOSITORY)
    host.sh("""
        git clone -q --bare . ../origin; git remote add origin ../origin; git tag -am release v1
        git checkout -qb feature; git push -qu origin feature; git remote set-head origin feature
        echo staged > src/new; git add src/new; echo edited >> src/new; git rm -q README
        echo edited >> src/main; chmod +x src/main; echo draft > notes; ln -s notes link
    """)
    before = contents(host.folder, but="")
    box = host.guest().copy()
    for question in (
        STATUS,
        "git log --remotes --decorate --decorate-refs-exclude=refs/heads/main",
        "git describe",
        "git diff --cached",
        "git diff",
    ):
        assert box.sh(question) == host.sh(question)
    assert box.sh("git fsck --no-dangling 2>&1; git diff-files --name-only") == "src/main\nsrc/new\n"
    assert contents(box.workspace) == contents(host.folder)
    assert contents(host.folder, but="") == before
    assert host.airlock("diff", "box").stdout == ""


def test_ignored_files_credentials_and_other_work_stay_out(host):
    host.sh(REPOSITORY)
    host.sh("""
        git checkout -qb private; echo hunter2 > diary; git add diary; git commit -qm private; git checkout -q main
        git update-ref refs/remotes/airlock/other/HEAD private; echo hunter2 >> README; git stash -q
        mkdir -p ~/.config/git; echo '*.key' > ~/.config/git/ignore; echo local >> .git/info/exclude
        echo hunter2 | tee .env id.key local .git/hooks/pre-commit
        git remote add origin https://me:hunter2@git.lab.test/app.git; git remote add odd 'ext::tool hunter2'
        git config http.extraHeader 'Authorization: hunter2'; git config credential.helper '!echo hunter2'
    """)
    box = host.guest().copy()
    assert not secrets_in(box)
    assert box.sh("git config remote.origin.url") == "https://git.lab.test/app.git\n"
    assert box.sh(f"touch .env id.key local; {STATUS}") == "## main\n"
    box.sh("echo hunter2 > seen")
    assert secrets_in(box)


@pytest.mark.parametrize(
    ("url", "left"),
    [
        ("https://token@a.example/x.git?access_token=t", "https://a.example/x.git"),
        ("https://me:p@ss/word@a.example:8443/x", "https://a.example:8443/x"),
        ("ssh://git:secret@a.example/x", "ssh://git@a.example/x"),
        ("git@a.example:x.git", "git@a.example:x.git"),
        ("../x", "../x"),
        ("gcrypt::https://me:secret@a.example", ""),
    ],
)
def test_a_remotes_address_loses_its_credentials(url, left):
    assert without_credentials(url) == left


@pytest.mark.parametrize("name", ['Zoë "Z" O\'Neil \\ $(id) #1', None])
def test_the_first_commit_has_the_owners_name_or_else_their_accounts(host, name):
    host.sh("git init -q; rm ~/.gitconfig; echo draft > notes")
    if name:
        (host.home / "name").write_text(name)
        host.sh('git config user.name "$(cat ~/name)"')
    box = host.guest().copy()
    for folder in (".", "new"):
        made = box.sh(f"git init -q {folder}; cd {folder}; git commit -q --allow-empty -m a; git log --format=%an")
        assert made == f"{name or host.owner.name}\n"


def test_a_linked_worktree_becomes_a_whole_repository_and_pruning_there_harms_nothing(host):
    host.sh(f"{REPOSITORY} git worktree add -q ../tree -b side; echo draft > ../tree/notes")
    box = host.guest().copy(host.home / "tree")
    assert box.sh(f"test -d .git; git worktree prune; git log --format=%s; {STATUS}") == (
        "second\nfirst\n## side\n?? notes\n"
    )
    box.sh("git add notes; git commit -qm third")
    host.airlock("fetch", "box")
    assert host.sh("git worktree list | wc -l; git log -1 --format='%s by %an' airlock/box/side") == (
        "2\nthird by The Owner\n"
    )


def test_submodules_arrive_with_their_content_and_their_work_comes_back(host):
    host.sh(REPOSITORY + SUBMODULE)
    host.sh("git -c protocol.file.allow=always submodule -q add ~/lib unused; git commit -qm more")
    host.sh("git submodule -q deinit unused; echo edited >> vendor/lib/lib.c")
    box = host.guest().copy()
    assert box.sh(f"{STATUS}; git submodule status") == host.sh(f"{STATUS}; git submodule status")
    box.sh("git -c protocol.file.allow=always submodule -q update --init; test -f unused/lib.c")
    box.sh("cd vendor/lib; git commit -qam fix; echo new > new.c")
    assert host.airlock("apply", "box").stdout.startswith("A vendor/lib/new.c\nApplied 1 change")
    host.airlock("fetch", "box")
    assert host.sh("git -C vendor/lib log --format=%s airlock/box") == "Work that was not committed\nfix\nlib\n"
    assert box.remove() == ""


def test_a_submodule_can_be_the_workspace(host):
    host.sh(REPOSITORY + SUBMODULE)
    box = host.guest().copy(host.folder / "vendor/lib")
    assert box.sh("test -d .git; git log --format=%s; git status --porcelain; cat lib.c") == "lib\ncode\n"


@pytest.mark.parametrize(
    "making",
    [
        "git clone -q --depth 1 file://$PWD ../clone",
        "git clone -q --filter=blob:none --sparse file://$PWD ../clone",
        "git clone -q --shared . ../clone",
        "git clone -q . ../clone; git -C ../clone checkout -q --detach",
        "git clone -q -c core.autocrlf=true . ../clone",
        "git init -q --object-format=sha256 ../clone; git fast-export main | git -C ../clone fast-import --quiet;"
        " git -C ../clone checkout -q main",
    ],
)
def test_other_kinds_of_clone_go_in_and_come_back(host, making):
    host.sh(f"{REPOSITORY} git config uploadpack.allowFilter true; {making}")
    box, there = host.guest().copy(host.home / "clone"), "cd ../clone; "
    (host.folder / ".git").rename(host.home / "away")
    seen = box.sh(f"{STATUS}; git log")
    (host.home / "away").rename(host.folder / ".git")
    assert seen == host.sh(f"{there}{STATUS}; git log")
    assert contents(box.workspace) == contents(host.home / "clone")
    box.sh("echo one > one; git add one; git commit -qm third; echo two > two")
    host.airlock("fetch", "box")
    assert host.sh(f"{there}git diff --name-status --no-renames HEAD airlock/box") == "A\tone\nA\ttwo\n"
    host.airlock("apply", "box")
    assert contents(box.workspace) == contents(host.home / "clone")


def test_a_folder_that_is_no_checkout_is_copied_and_applied(host):
    host.sh("mkdir sub; echo a > sub/a; echo .env > .gitignore; echo hunter2 > .env")
    box = host.guest().copy()
    assert not (box.workspace / ".git").exists() and not secrets_in(box)
    box.sh("echo b >> sub/a")
    assert "+b\n" in host.airlock("diff", "box").stdout
    assert "is no git checkout" in host.airlock("fetch", "box", status=1).stderr
    host.airlock("apply", "box")
    assert host.sh("cat sub/a; ls -A") == "a\nb\n.env\n.gitignore\nsub\n"


def test_an_empty_folder_is_copied(host):
    box = host.guest().copy()
    box.sh("echo a > a")
    assert host.airlock("apply", "box").stdout.startswith("A a\n")


def test_a_part_of_a_checkout_gets_neither_its_history_nor_what_it_ignores(host):
    host.sh(f"{REPOSITORY} echo hunter2 | tee src/.env README; echo 'out/  ' >> .gitignore; git commit -qam secret")
    box = host.guest().copy(host.folder / "src")
    assert set(contents(box.workspace, but="")) == {"main"} and not secrets_in(box)
    box.sh("mkdir out; touch .env new out/a")
    assert host.airlock("apply", "box").stdout.startswith("A new\nApplied 1 change")


@pytest.mark.parametrize("ignored", [r".env\r\n\r\n", r"\357\273\277.env\nscratch/\n", r"*\n.env\n"])
def test_an_untracked_or_ignored_folder_in_a_checkout_is_copied_without_what_that_ignores(host, ignored):
    host.sh(
        f"git init -q; printf '{ignored}' > .gitignore; mkdir scratch; echo a > scratch/a; echo hunter2 > scratch/.env"
    )
    assert set(contents(host.guest().copy(host.folder / "scratch").workspace)) == {"a"}


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_is_told_to_overlook_stays_out_and_outlasts_an_apply(host, flag):
    host.sh(f"{REPOSITORY} git update-index {flag} src/main; echo hunter2 >> src/main")
    box = host.guest().copy()
    assert box.sh("git status --porcelain; sed -i 1d src/main") == "" and not secrets_in(box)
    host.airlock("apply", "box")
    assert host.sh("sed -n '1p; $p' src/main") == "2\nhunter2\n"


def test_what_an_earlier_guest_planted_in_the_folder_does_not_run(host):
    host.sh(REPOSITORY)
    host.sh("""
        mkdir .git/c; cp .git/config .git/HEAD .git/c; ln -s ../objects ../refs .git/c; echo c > .git/commondir
        for key in core.fsmonitor core.alternateRefsCommand filter.x.clean filter.x.smudge \
            diff.x.textconv merge.x.driver
        do git config $key "touch ~/ran; cat"; done
        mkdir .git/c/hooks; printf '#!/bin/sh\\ntouch ~/ran' | tee .git/c/hooks/reference-transaction
        chmod +x .git/c/hooks/*; echo '* filter=x diff=x merge=x' > .gitattributes; touch README
    """)
    box = host.guest().copy(guest_written=[host.folder])
    box.sh("sed -i 1d src/main; git commit -qam work")
    host.sh("echo mine >> src/main")
    for verb in ("diff", "apply", "fetch"):
        host.airlock(verb, "box")
    assert not (host.home / "ran").exists()
    host.sh("git status </dev/null; test -e ~/ran")


@pytest.mark.parametrize(
    "planting",
    [
        "rm -r .git; echo gitdir: ../other/.git > .git",
        "echo ../../other/.git > .git/commondir",
        "echo $HOME/other/.git/objects > .git/objects/info/alternates",
        "ln -s $HOME/other/.git/refs/heads .git/refs/remotes",
        "mkdir inner; echo gitdir: ../../other/.git > inner/.git",
    ],
)
def test_a_pointer_that_a_guest_could_have_planted_leads_no_other_history_in(host, planting):
    host.sh(f"{REPOSITORY} git clone -q . ../other; git worktree add -q ../tree")
    host.guest("worktree").copy(host.home / "tree", guest_written=[host.home / "tree"])
    host.sh(planting)
    with pytest.raises(Failure, match="a guest could have arranged that"):
        host.guest().copy(guest_written=[host.folder])


def test_no_link_leads_a_file_into_the_copy(host):
    host.sh(f"{REPOSITORY} mkdir ~/keys; echo hunter2 > ~/keys/main; rm -r src; ln -s ~/keys src")
    host.sh("ln -sf ~/keys/main .git/info/exclude; git config core.excludesFile ~/keys/main")
    box = host.guest().copy()
    assert (box.workspace / "src").is_symlink() and not secrets_in(box)


def test_history_outside_the_folder_needs_the_mount_policys_consent(host):
    def refuse(folders):
        if folders:
            raise Failure(f"denied: {min(folders)}")

    host.sh(f"{REPOSITORY} git worktree add -q ../tree")
    host.guest("main").copy(allowed=refuse)
    with pytest.raises(Failure, match=f"denied: {host.folder}/.git"):
        host.guest().copy(host.home / "tree", allowed=refuse)


def test_a_copy_that_cannot_fit_is_refused_before_anything_is_sent(host):
    host.sh("head -c 3000000 /dev/urandom > big")
    box = host.guest()
    box.transfer = replace(roomy := box.transfer, limit=4 << 20)
    with pytest.raises(Failure, match=r"needs about 6MiB, and the guest's disk has 4MiB; raise diskSize.*live: true$"):
        box.copy()
    assert contents(box.root) == {} and not box.mirror.path.exists()
    box.transfer = roomy
    assert contents(box.copy().workspace) == contents(host.folder)


def test_what_the_guest_had_there_is_moved_aside(host):
    host.sh(REPOSITORY)
    box = host.guest()
    box.workspace.mkdir()
    box.sh("echo old > old")
    assert not box.transfer.has_copy()
    assert box.copy().sh("cat ../workspace.before-*/old README") == "old\nread me\nmore\n"
    assert box.transfer.has_copy()


def test_progress_shows_on_a_terminal_and_nowhere_else(host, capfd):
    host.sh(REPOSITORY)
    host.guest("quiet").copy()
    assert capfd.readouterr() == ("", "")
    screen, terminal = pty.openpty()
    plain = os.dup(2)
    os.dup2(terminal, 2)
    try:
        host.guest().copy()
    finally:
        os.dup2(plain, 2)
    shown = os.read(screen, 65536).decode()
    steps = ("reading 3 files", "sending, 100% of 1 MiB", "checking out 3")
    assert all(f"Copying app: {step}" in shown for step in steps)
    for descriptor in (screen, terminal, plain):
        os.close(descriptor)
