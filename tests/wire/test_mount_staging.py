"""The mount policy and staging against the real kernel, in a mount namespace of this file's own."""

import ctypes
import errno
import json
import os
import pwd
import socket
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from airlock.host import layout, mounts
from airlock.host.handles import opened
from airlock.host.mounts.calls import acting_as, mount_points
from airlock.host.owner import Owner
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.built_in import built_in_profile
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.merge import merge
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.mounts import Mount
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from tests.unit.profile.helpers import spec_of

CLONE_NEWNS = 0x20000
GUEST_ROOT = 1_000_000
NOBODY = pwd.getpwnam("nobody")


@pytest.fixture(scope="module", autouse=True)
def private_mounts():
    libc, folder = ctypes.CDLL(None), Path.cwd()
    with Path("/proc/thread-self/ns/mnt").open() as original:
        assert libc.unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        yield
        assert libc.setns(original.fileno(), CLONE_NEWNS) == 0
    os.chdir(folder)


class Host:
    def __init__(self, top):
        self.top, self.home, self.staging = top, top / "home/me", top / "staging/box"
        self.owner = Owner("nobody", str(self.home), NOBODY.pw_uid, NOBODY.pw_gid)
        self.home.mkdir(parents=True)
        os.chown(self.home, self.owner.uid, self.owner.gid)

    def make(self, *names):
        """The owner's files, folders (name/) and links (name -> target), in their home."""
        with acting_as(self.owner.uid, self.owner.gid):
            for entry in names:
                name, _, target = entry.partition(" -> ")
                path = self.home / name
                (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
                if target:
                    path.symlink_to(target)
                elif not name.endswith("/"):
                    path.write_text("original")

    def run(self, script, folder=None):
        """As the owner, which is also who the guest's user is."""
        if self.staging.exists():
            self.staging.chmod(0o711)  # a guest does not reach its mounts through this folder
        author = {f"GIT_{role}_{part}": "a" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        ids = {"user": self.owner.uid, "group": self.owner.gid, "extra_groups": []}
        env = {"HOME": str(self.home), "PATH": os.defpath, **author}
        command = ["bash", "-ec", script]
        return subprocess.run(command, cwd=folder or self.home, env=env, capture_output=True, text=True, **ids)

    def do(self, script, folder=None):
        result = self.run(script, folder)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def checkouts(self, *names):
        for name in names:
            self.do(f"git init -b main {name}; cd {name}; echo original > file; git add .; git commit -m first")

    def sandbox(self, *layers):
        return Sandbox("box", profile=merge([spec_of(text, f"{number}.yml") for number, text in enumerate(layers)]))

    def copying(self, path, *layers, must_exist=False):
        workspace = Mount(str(path), "/workspace", origin="hosts.yml:7", must_exist=must_exist)
        return replace(self.sandbox(*layers), workspace=workspace)

    def stage(self, *layers):
        return mounts.stage(self.sandbox(*layers), self.owner, self.staging)

    def view(self, *layers):
        [disk] = self.stage(*layers)
        return Path(disk.source)

    def refusal(self, *layers):
        before = sorted(self.home.rglob("*"))
        with pytest.raises(Invalid) as checked:
            mounts.check(self.sandbox(*layers), self.owner)
        with pytest.raises(Invalid) as staged:
            self.stage(*layers)
        assert checked.value.problems == staged.value.problems
        assert not self.staging.exists() and sorted(self.home.rglob("*")) == before
        return str(checked.value)


@pytest.fixture
def host(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        # Shared, as systemd makes every mount on a real host.
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "--make-shared", "test", folder], check=True)
        monkeypatch.setattr(layout, "STATE", Path(folder, "state"))
        monkeypatch.setattr(layout, "RUN", Path(folder, "run"))
        yield Host(Path(folder))
        subprocess.run(["umount", "--lazy", folder], check=True)


def mount(path, more="", guest="/w"):
    return f"mounts: [{{hostPath: '{path}', guestPath: {guest}, {more}}}]"


def writable(path, more=""):
    return mount(path, f"writable: true, {more}")


def error_of(action, *args):
    with pytest.raises(OSError) as caught:
        action(*args)
    return caught.value.errno


CREATE = "mountPolicy: {createMissing: true}"
HOME = "mountPolicy: {allowHome: true, denyPaths: [~/src/app/keys]}"


def test_a_source_is_expanded_and_mounted_nosuid_nodev_under_a_folder_of_roots(host):
    host.make("w s/box/file")
    [disk] = host.stage("mounts: [{hostPath: '~/x/../w s//{{.Name}}/', writable: true}]")
    assert (disk.guest_path, disk.read_only, disk.recursive) == (f"{host.home}/w s/box", False, False)
    Path(disk.source, "file").write_text("changed")
    assert (host.home / "w s/box/file").read_text() == "changed"
    assert os.statvfs(disk.source).f_flag & (os.ST_NOSUID | os.ST_NODEV) == os.ST_NOSUID | os.ST_NODEV
    assert (host.staging.stat().st_uid, host.staging.stat().st_mode & 0o777) == (0, 0o700)


def test_a_read_only_mount_covers_what_is_mounted_below_it_and_leaves_the_source_alone(host):
    host.make("data/disk/")
    subprocess.run(["mount", "-t", "tmpfs", "test", host.home / "data/disk"], check=True)
    [disk] = host.stage(mount("~/data"))
    assert disk.read_only and disk.recursive
    assert {error_of(Path(disk.source, name).touch) for name in ("new", "disk/new")} == {errno.EROFS}
    (host.home / "data/disk/new").touch()
    mounts.unstage(host.staging)
    assert (host.home / "data/disk/new").exists()


def test_a_missing_folder_is_created_for_its_owner_by_staging_and_not_by_checking(host):
    assert "does not exist" in host.refusal(writable("~/a/b"))
    mounts.check(host.sandbox(writable("~/a/b"), CREATE), host.owner)
    assert not (host.home / "a").exists() and not layout.STATE.exists()
    host.stage(writable("~/a/b"), CREATE)
    made = [(host.home / name).stat() for name in ("a", "a/b")]
    assert {(status.st_uid, status.st_mode & 0o777) for status in made} == {(NOBODY.pw_uid, 0o700)}


def test_nothing_is_created_or_reached_that_the_owner_could_not(host):
    assert "cannot create it" in host.refusal(mount(host.top / "new"), CREATE)
    (host.top / "closed/open").mkdir(parents=True)
    host.make(f"link -> {host.top}/closed/open")
    assert host.stage(mount("~/link"))
    (host.top / "closed").chmod(0o700)
    mounts.unstage(host.staging)
    assert "Permission denied" in host.refusal(mount("~/link"))


def test_roots_folders_go_to_the_stand_in_only_when_new_or_empty(host):
    host.owner = replace(host.owner, name="root")
    for name in ("empty", "full/file"):
        (host.top / name).mkdir(parents=True)
    for name in ("new", "empty"):
        assert host.view(writable(host.top / name), CREATE).stat().st_uid == NOBODY.pw_uid
    mounts.unstage(host.staging)
    assert "give it to airlock-workspace" in host.refusal(writable(host.top / "full"))
    assert host.view(mount(host.top / "full")).stat().st_uid == 0


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([mount("/"), HOME], "/ is never mounted"),
        ([mount("~")], "set mountPolicy.allowHome"),
        ([writable("~"), HOME], "only read-only"),
        ([mount("~/.."), HOME], "contains"),
        ([mount("~/.ssh")], "built-in list"),
        ([mount("~/.aws/new"), CREATE], "built-in list"),
        ([mount("~/to-ssh")], "built-in list"),
        ([mount("~/.config")], ".config/gcloud"),
        ([mount("~/dotfiles")], "dotfiles/gnupg"),
        ([mount("/var/lib/incus")], "built-in list"),
        ([mount("/run")], "contains /run/"),
        ([mount("~/src/app/keys"), HOME], "denyPaths"),
        ([mount("~/src"), HOME], "denyPaths"),
        ([mount("~/srcevil"), "mountPolicy: {allowedRoots: [~/src]}"], "outside the allowedRoots at 1.yml:1"),
        ([mount("~/src/out"), "mountPolicy: {allowedRoots: [~/src]}"], "outside the allowedRoots"),
        (
            [mount("~/src/out"), "mountPolicy: {allowedRoots: [~/src]}", "mountPolicy: {allowedRoots: [~/src/out]}"],
            "outside the allowedRoots at 1.yml:1",
        ),
        ([mount("~/src/app/file")], "not a folder"),
        ([mount("~/loop")], "levels of symbolic links"),
        *(([mount("~/src", guest=guest)], "shadow") for guest in ("/", "/etc", "/usr/bin", "/var", "/w/../root/")),
        ([mount("~/src"), mount("~/srcevil")], "guest path /w overlaps"),
        ([mount("~/src"), mount("~/srcevil", guest="/w/x")], "guest path /w/x overlaps"),
        ([mount("~/src"), mount("~/src/app", guest="/x")], "host path"),
        ([writable("~/src/app", "readOnlyPaths: [gone]")], "in readOnlyPaths does not exist"),
        ([writable("~/src", "readOnlyPaths: [out]")], "is a link"),
        ([writable("~/hooked")], "hooked/hooks, which is missing"),
    ],
)
def test_a_mount_that_the_policy_forbids_is_refused_before_anything_is_made(host, layers, cause):
    host.make(".ssh/id", ".config/", "dotfiles/gnupg/", ".gnupg -> dotfiles/gnupg", "to-ssh -> .ssh", "loop -> loop")
    host.make("src/app/file", "src/app/keys/", "srcevil/", "src/out -> ../srcevil", "hooked/.git/hooks -> ../hooks")
    assert cause in host.refusal(*layers)
    assert host.stage(mount("~/src/app", guest="/var/www"), "mountPolicy: {allowedRoots: [~/src]}")


def test_every_bad_mount_is_reported_at_its_line(host):
    report = host.refusal("mounts:\n- hostPath: /\n- hostPath: ~/gone\n- hostPath: ~/.kube")
    assert [line.partition(": ")[0] for line in report.splitlines()] == ["0.yml:2", "0.yml:3", "0.yml:4"]


def test_a_link_is_followed_unless_a_guest_could_have_planted_it(host):
    host.make("src/", "private/diary", "mine -> private")
    view = host.view(writable("~/src"))
    (view / "app").symlink_to(host.home / "private")
    mounts.unstage(host.staging)
    assert "could have planted it" in host.refusal(mount("~/src/app"))
    assert "could have planted it" in host.refusal(mount("~/src/app/new"), CREATE)
    assert "outside the allowedRoots" in host.refusal(mount("~/private"), "mountPolicy: {allowedRoots: [~/src/app]}")
    assert (host.view(mount("~/mine")) / "diary").exists()


def test_a_link_planted_between_the_check_and_the_mount_is_not_followed(host, monkeypatch):
    host.make("src/app/", ".ssh/app/id")

    def swap(_):
        (host.home / "src").rename(host.home / "old")
        host.make("src -> .ssh")

    monkeypatch.setattr(mounts, "add_guest_written", swap)
    with pytest.raises(Invalid, match="is a link"):
        host.stage(mount("~/src/app"))
    assert not host.staging.exists()


def test_a_checkouts_git_folder_cannot_be_changed_or_moved_aside(host):
    host.checkouts("app")
    [disk] = host.stage(writable("~/app"))
    view, git = Path(disk.source), Path(disk.source, ".git")
    assert disk.recursive and not disk.read_only
    assert host.do("echo changed > file; git status --short", view) == " M file\n"
    names = ("config", "HEAD", "commondir", "hooks/pre-commit")
    assert {error_of((git / name).write_text, "x") for name in names} == {errno.EROFS}
    assert error_of((git / "hooks").rename, git / "old") == errno.EROFS
    assert error_of(git.rename, view / "old") == errno.EBUSY
    host.make("app/.git/hooks/made-by-the-owner")
    assert (git / "hooks/made-by-the-owner").exists()


def test_the_owners_git_works_while_the_checkout_is_mounted(host):
    host.checkouts("app", "lib")
    view = host.view(writable("~/app"))
    host.do("echo changed > file", view)
    host.do("""
        git init --bare up.git; cd app; git commit -am work; git remote add origin ../up.git; git config a.b c
        git branch -m trunk; git push -u origin trunk; git -c protocol.file.allow=always submodule add ../lib
    """)
    assert host.do("git config branch.trunk.remote; git log -1 --format=%s", view) == "origin\nwork\n"
    assert mounts.replaced_paths(host.staging, mount_points()) == []


def test_a_guest_cannot_unregister_a_worktree_that_it_does_not_see(host):
    host.checkouts("app")
    host.do("git -C app worktree add ../tree; mv tree unseen")
    host.run("git worktree prune", host.view(writable("~/app")))
    assert (host.home / "app/.git/worktrees/tree/HEAD").exists()
    host.do("git -C app worktree prune")
    assert not (host.home / "app/.git/worktrees/tree").exists()


def read_only(view):
    """The mount points below it that are."""
    points = (point for point in mount_points() if view in point.parents)
    return {str(point.relative_to(view)) for point in points if os.statvfs(point).f_flag & os.ST_RDONLY}


def test_every_checkout_below_the_top_is_protected(host):
    host.checkouts("src/app", "src/group/lib", "outside")
    host.do("""
        cd src; git init --bare up.git; git init --separate-git-dir=store apart; ln -s ../outside link
        mkdir odd; touch odd/{HEAD,commondir} HEAD; cd app; git worktree add ../tree
        git -c protocol.file.allow=always submodule add ../group/lib vendor/lib
    """)
    view = host.view(writable("~/src"))
    checkouts = ("app", "app/vendor/lib", "group/lib", "tree", "apart")
    assert read_only(view) == {"up.git", "store", "odd", *(f"{name}/.git" for name in checkouts)}
    assert {error_of((view / name).rename, view / "old") for name in ("app", "group", "tree")} == {errno.EBUSY}
    for name in checkouts:
        assert "new" in host.do("touch new; git status --short", view / name)


def test_in_a_built_in_scratch_folder_the_agents_clones_still_take_commits(host):
    host.checkouts("agentctl/workspaces/box", "agentctl/workspaces/box/clone")
    [disk] = mounts.stage(Sandbox("box", profile=built_in_profile("default")), host.owner, host.staging)
    assert read_only(Path(disk.source)) == {".git"}
    host.do("git commit --allow-empty -m work", Path(disk.source, "clone"))


@pytest.mark.parametrize("name", ["app/.git", "app/.git/hooks", "app/.git/new", "up.git", "up.git/hooks"])
def test_a_git_folder_is_writable_only_with_read_only_paths(host, name):
    host.do("git init app; git init --bare up.git")
    assert "is a git folder" in host.refusal(writable(f"~/{name}"), CREATE)
    assert host.stage(mount(f"~/{name}"), CREATE)
    host.do("touch new", host.view(writable(f"~/{name}", "readOnlyPaths: []")))


@pytest.mark.parametrize(
    ("script", "also"),
    [
        ("rm -r .git/hooks; ln -s ../ci/hooks .git/hooks", {"ci/hooks"}),
        ("mv .git/config ci; ln -s $PWD/ci/config .git/config", {"ci/config"}),
        ("ln -s ../../file .git/hooks/pre-commit", {"file"}),
        ("mv .git/hooks ~; ln -s ~/hooks .git/hooks; ln -s ~/app/file ~/hooks/pre-push", {"file"}),
        ("git config core.hooksPath ci/hooks; ln -s ../../file ci/hooks/pre-commit", {"ci/hooks", "file"}),
        ("git config core.hooksPath '~/app/ci'", {"ci"}),
        ("git config include.path ../ci/a; git config -f ci/a include.path b; touch ci/b", {"ci/a", "ci/b"}),
        ("git config includeIf.onbranch:x.path ../ci/a; git config -f ci/a core.hooksPath ci/hooks",
         {"ci/a", "ci/hooks"}),
        ("git config extensions.worktreeConfig true; git config --worktree core.hooksPath ci", {"ci"}),
        ("git config core.hooksPath /dev/null; git config include.path '~/none'; ln -s gone .git/hooks/x", set()),
        ("rm .git/config; mkfifo .git/config", set()),
    ],
)  # fmt: skip
def test_what_a_checkout_leads_git_to_is_protected_too(host, script, also):
    host.checkouts("app")
    host.do(f"cd app; mkdir -p ci/hooks; {script}")
    view = host.view(writable("~/app"))
    assert read_only(view) == {".git", *also}
    host.do("touch new", view)


def test_a_guest_cannot_hide_a_checkout_in_what_looks_like_a_git_folder(host):
    host.checkouts("src/group/app")
    host.do("cd src; mkdir hooks; git -C group/app config core.hooksPath ../../hooks; touch group/{HEAD,objects,refs}")
    assert read_only(host.view(writable("~/src"))) == {"group", "hooks"}


def test_hooks_inside_the_mount_are_protected_when_the_settings_lie_outside(host):
    host.checkouts("app")
    host.do("cd app; git config core.hooksPath ci/hooks; git worktree add ../tree; mkdir -p {.,../tree}/ci/hooks")
    assert read_only(host.view(writable("~/tree"))) == {".git", "ci/hooks"}
    assert read_only(host.view(writable("~/app/ci"))) == {"hooks"}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("mv .git ~/real; ln -s ~/real .git", "app/.git is a link"),
        ("ln -s ~/gone ci/.git", "ci/.git is a link"),
        ("ln -s ../../gone .git/hooks/pre-commit", "app/gone, which is missing"),
        ("ln -s ci via; rm -r .git/hooks; ln -s ../via .git/hooks", "app/via, which a guest could replace"),
        ("ln -s /bin/true via; ln -s ../../via .git/hooks/pre-commit", "app/via, which a guest could replace"),
        ("ln -s ../../ci/../file .git/hooks/pre-commit", "app/ci, which a guest could replace"),
        ("echo gitdir: ../gone > ci/.git", "app/gone, which is missing"),
        ("git config core.hooksPath .husky/_", "app/.husky, which is missing"),
        ("git config core.hooksPath .", "the mount itself"),
        ("git config include.path config", "more than 64 hooks and settings files"),
        ("echo gitdir: $(printf '../ci/%.0s' {1..64}) > ci/.git", "more than 128 names"),
        ("echo [ >> .git/config", "git cannot parse"),
        ("truncate -s 1T .git/config", "too large"),
        ("printf 'gitdir: a\\0b' > ci/.git", "which is missing"),
        ("ln -s loop .git/hooks/loop", "levels of symbolic links"),
        ("mkdir -p {1..256}/.git", "more than 256 checkouts"),
        ("mkdir -p {1..200}/a/b/c/d/.git", "more than 1024 mounts"),
        ("mkdir -p $(printf 'd/%.0s' {1..100})", "100 folders deep"),
        ("mkdir -p $(printf '%0250d/' {1..5}).git", "too long a path"),
        ("git init ci/hidden; chmod 0 ci", "cannot search"),
        ("git init ci/hidden; chmod 400 ci", "cannot search"),
        ("git init ci/hidden; chmod 100 ci", "cannot search"),
        ("mkdir $'\\e[2J'; ln -s x $'\\e[2J'/.git", "\\x1b[2J/.git is a link"),
    ],
)
def test_a_checkout_that_cannot_be_protected_is_refused(host, script, cause):
    host.checkouts("app")
    host.make("app/ci/")
    mounts.check(host.sandbox(writable("~/app")), host.owner)
    host.do(script, host.home / "app")
    report = host.refusal(writable("~/app"))
    assert cause in report and "readOnlyPaths" not in report
    assert host.stage(mount("~/app"))


def test_as_many_checkouts_as_the_limit_are_protected_whatever_their_names(host):
    host.do("mkdir -p src/{{1..254},$'\\xff',$'a b\\n'}/.git")
    assert len(read_only(host.view(writable("~/src")))) == 256
    assert mounts.replaced_paths(host.staging, mount_points()) == []


def test_a_closed_folder_is_passed_over_only_if_no_guest_could_open_it(host):
    host.checkouts("app")
    (host.home / "app/lost+found").mkdir(0o700)
    mounts.check(host.sandbox(writable("~/app")), host.owner)
    (host.home / "app/lost+found").chmod(0o711)
    assert "cannot search" in host.refusal(writable("~/app"))
    (host.home / "app/lost+found").chmod(0o700)
    os.chown(host.home / "app/lost+found", GUEST_ROOT, GUEST_ROOT)
    assert "cannot search" in host.refusal(writable("~/app"))


def test_logins_are_denied_and_the_home_folder_lacks_them(host):
    folders = (".claude", ".codex", ".gemini", ".cursor", ".config/cursor", ".local/share/opencode", ".pi")
    folders += (".config/opencode", ".config/gh")
    host.make(*(f"{name}/login" for name in folders), ".claude.json", ".netrc", ".git-credentials", ".config/tool/rc")
    for name in folders:
        assert "built-in list" in host.refusal(mount(f"~/{name}"))
    view = host.view(mount("~"), HOME)
    assert [path for path in view.rglob("*") if not path.is_dir()] == [view / ".config/tool/rc"]


def elsewhere(host, command):
    """In a namespace that lacks the sandbox's mounts, as guest root can make one."""
    script = f"umount -l {host.staging}/0; {command}"
    subprocess.run(["unshare", "--mount", "sh", "-ec", script], cwd=host.home / "src/app", check=True)


@pytest.mark.parametrize(
    ("command", "replaced"),
    [
        ("touch .git/other", []),
        ("mv .git/HEAD .git/config", [".git/config"]),
        ("mv .git/hooks .git/old && mkdir .git/hooks", [".git/hooks"]),
        ("mv .git old && cp -r old .git", [".git/config", ".git/hooks"]),
    ],
)
def test_a_read_only_path_that_is_replaced_from_another_namespace_shows(host, command, replaced):
    host.checkouts("src/app")
    host.stage(writable("~/src/app", "readOnlyPaths: [.git/config, .git/hooks]"))
    elsewhere(host, command)
    assert mounts.replaced_paths(host.staging, mount_points()) == [f"{host.home}/src/app/{name}" for name in replaced]


@pytest.mark.parametrize(
    ("neighbour", "is_excused"),
    [
        (writable("~/src", "readOnlyPaths: []"), True),
        (writable("~/src/app", "readOnlyPaths: [file]"), True),
        (writable("~/src"), False),
        (writable("~/src", "readOnlyPaths: [app]"), False),
        (writable("~/src", "readOnlyPaths: [app/.git/hooks]"), False),
        (writable("~/src/app/.git", "readOnlyPaths: []"), False),
        (writable("~/other", "readOnlyPaths: []"), False),
        (mount("~/src"), False),
    ],
)
def test_a_sandbox_is_not_blamed_for_what_another_was_free_to_do(host, neighbour, is_excused):
    host.checkouts("src/app", "other")
    other = host.staging.with_name("other")
    host.stage(writable("~/src/app"))
    mounts.stage(host.sandbox(neighbour), host.owner, other)
    elsewhere(host, f"umount -l {other}/0; mv .git old; cp -a old .git")
    blamed = [f"{host.home}/src/app/.git"]
    assert mounts.replaced_paths(host.staging, mount_points()) == ([] if is_excused else blamed)
    mounts.unstage(other)
    assert mounts.replaced_paths(host.staging, mount_points()) == ([] if is_excused else blamed)
    host.stage(writable("~/src/app"))
    elsewhere(host, "mv .git older")
    assert mounts.replaced_paths(host.staging, mount_points()) == blamed


def test_an_older_record_still_shows_a_replaced_path_and_a_damaged_one_excuses_nothing(host):
    host.checkouts("src/app")
    other, git = host.staging.with_name("other"), f"{host.home}/src/app/.git"
    view = host.view(writable("~/src/app"))
    (host.staging / "protected.json").write_text(json.dumps({"format": 1, "sources": {f"{view}/.git": git}}))
    mounts.stage(host.sandbox(writable("~/src", "readOnlyPaths: []")), host.owner, other)
    (other / "protected.json").write_text("{")
    assert mounts.replaced_paths(host.staging, mount_points()) == []
    elsewhere(host, "mv .git old")
    assert mounts.replaced_paths(host.staging, mount_points()) == [git]


def test_a_worktrees_git_file_is_read_only(host):
    host.checkouts("app")
    host.do("git -C app worktree add ../tree")
    assert error_of((host.view(writable("~/tree")) / ".git").write_text, "x") == errno.EROFS


def test_read_only_paths_replace_the_default(host):
    host.make("app/.git/config", "app/ci/jobs/deploy")
    view = host.view(writable("~/app", "readOnlyPaths: [ci/jobs, ci/jobs/deploy]"))
    (view / ".git/config").write_text("changed")
    (view / "ci/other").touch()
    assert error_of((view / "ci/jobs/deploy").write_text, "x") == errno.EROFS
    assert error_of((view / "ci").rename, view / "old") == errno.EBUSY


def test_the_home_folder_is_read_only_and_lacks_denied_paths_even_those_made_later(host):
    host.make(".ssh/id", ".config/gcloud/key", ".config/tool/rc", "src/app/keys/k", "src/app/main", "note", "l -> note")
    host.make("dotfiles/gnupg/key", ".gnupg -> dotfiles/gnupg")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(host.home / "agent.sock"))
    view = host.view(mount("~"), HOME)
    host.make(".aws/credentials", ".config/incus/client.key", ".config/tool/later")
    seen = {str(path.relative_to(view)) for path in view.rglob("*") if not path.is_dir()}
    assert seen == {".config/tool/rc", ".config/tool/later", "src/app/main", "note", "l"}
    assert (view / "l").read_text() == "original"
    assert {error_of((view / name).write_text, "x") for name in ("note", "new", ".config/tool/rc")} == {errno.EROFS}


def test_staging_again_and_unstaging_leave_no_mount_and_lose_no_file(host):
    host.checkouts("app")
    points, before = mount_points(), sorted(host.home.rglob("*"))
    host.stage(writable("~/app"))
    with (host.view(writable("~/app")) / "file").open():
        mounts.unstage(host.staging)
    mounts.unstage(host.staging)
    assert (mount_points(), sorted(host.home.rglob("*")), host.staging.exists()) == (points, before, False)


def test_unstaging_fails_rather_than_delete_a_file(host):
    (host.staging / "0").mkdir(parents=True)
    (host.staging / "0/file").touch()
    assert error_of(mounts.unstage, host.staging) == errno.ENOTEMPTY
    assert (host.staging / "0/file").exists()


def refusal_of(action, *args):
    with pytest.raises(Invalid) as caught:
        action(*args)
    return str(caught.value)


@pytest.mark.parametrize(
    ("path", "layers", "cause"),
    [
        ("/", [], "contains"),
        ("~", [HOME], "home, which is never copied"),
        ("~/.ssh", [], "built-in list"),
        ("~/src", [HOME], "denyPaths"),
        ("~/other", ["mountPolicy: {allowedRoots: [~/src]}"], "outside the allowedRoots"),
        ("~/shared/link", [], "could have planted it"),
        ("~/src/lib/file", [], "not a folder"),
        ("~/closed", [], "nobody cannot read"),
        ("~/gone", [], "does not exist"),
    ],
)
def test_a_workspace_that_is_copied_must_pass_the_mount_policy(host, path, layers, cause):
    host.make(".ssh/id", "src/lib/file", "other/", "shared/link -> ../other")
    (host.home / "closed").mkdir(0o700)
    host.stage(writable("~/shared"))
    for action in (mounts.check, mounts.workspace_folder):
        report = refusal_of(action, host.copying(path, *layers), host.owner)
        assert report.startswith(f"hosts.yml:7: workspace {path}") and cause in report
    assert mounts.workspace_folder(host.copying("~/src/lib", *layers), host.owner) == host.home / "src/lib"


def test_a_workspace_overlaps_no_mount_and_is_never_staged(host):
    host.make("src/app/", "data/")
    for side, layer in (("host", mount("~/src")), ("guest", mount("~/data", guest="/workspace/data"))):
        assert f"its {side} path" in refusal_of(mounts.check, host.copying("~/src/app", layer), host.owner)
    sandbox = host.copying("~/src/app", mount("~/data"))
    mounts.check(sandbox, host.owner)
    assert [disk.guest_path for disk in mounts.stage(sandbox, host.owner, host.staging)] == ["/w"]
    (host.home / "src/app").rmdir()
    assert [disk.guest_path for disk in mounts.stage(sandbox, host.owner, host.staging)] == ["/w"]
    assert mounts.guest_written() == set()


def test_root_copies_a_folder_that_is_closed_to_the_stand_in(host):
    host.owner = replace(host.owner, name="root")
    (host.top / "app").mkdir(0o700)
    assert mounts.workspace_folder(host.copying(host.top / "app"), host.owner).stat().st_uid == 0
    assert "give it to airlock-workspace" in host.refusal(mount(host.top / "app"))


def test_a_folder_that_must_exist_is_never_created(host):
    copied = host.copying("~/ap", CREATE, must_exist=True)
    live = replace(copied, workspace=None, profile=replace(copied.profile, mounts=(copied.workspace,)))
    reports = [refusal_of(action, copied, host.owner) for action in (mounts.check, mounts.workspace_folder)]
    reports += [refusal_of(mounts.check, live, host.owner), refusal_of(mounts.stage, live, host.owner, host.staging)]
    assert all("correct the path, or create the folder" in report for report in reports)
    mounts.check(host.copying("~/ap", CREATE), host.owner)
    assert not (host.home / "ap").exists()
    made = mounts.workspace_folder(host.copying("~/ap", CREATE), host.owner).stat()
    assert (made.st_uid, made.st_mode & 0o777) == (NOBODY.pw_uid, 0o700)
    assert mounts.workspace_folder(copied, host.owner) == host.home / "ap"
    assert mounts.stage(live, host.owner, host.staging)


@pytest.mark.parametrize(("name", "cause"), [("main/.git", "outside the allowedRoots"), ("src/no/.git", "is denied")])
def test_a_workspaces_history_must_pass_the_policy_too(host, name, cause):
    sandbox = host.copying("~/src/tree", "mountPolicy: {allowedRoots: [~/src], denyPaths: [~/src/no]}")
    check = mounts.history_check(sandbox, host.owner)
    check([host.home / "src/main/.git"])
    report = refusal_of(check, [host.home / "src/main/.git", host.home / name])
    assert report.startswith(f"hosts.yml:7: workspace ~/src/tree: its history lies in {host.home / name}")
    assert cause in report and "a clone of its own" in report


def served_by_root(host, *layers):
    [disk] = mounts.stage(host.sandbox(*layers), host.owner, host.staging, served_by_root=True)
    return Path(disk.source)


def test_root_that_serves_a_vm_works_on_the_owners_files_and_read_only_paths_stay_so(host):
    host.checkouts("app")
    host.make("app/of-a-team")
    os.chown(host.home / "app/of-a-team", -1, 50)
    view = served_by_root(host, writable("~/app"))

    (view / "of-a-team").write_text("changed")
    (view / "file").chmod(0o600)
    (view / "file").rename(view / "renamed")
    with opened(view) as folder, acting_as(host.owner.uid, host.owner.gid):
        os.mkdir("new", dir_fd=folder)

    assert host.do("cat of-a-team renamed; stat -c %U new", host.home / "app") == "changedoriginal\nnobody\n"
    assert error_of((view / ".git/config").write_text, "") == errno.EROFS
    assert mounts.replaced_paths(host.staging, mount_points()) == []
    mounts.unstage(host.staging)
    assert not any(host.staging in point.parents for point in mount_points())


@pytest.mark.parametrize("layers", [[writable("~/app")], [mount("~/app")], [mount("~"), HOME]])
@pytest.mark.parametrize(("uid", "gid"), [(0, 0), (0, NOBODY.pw_gid), (1234, 1234)])
def test_root_that_serves_a_vm_has_no_power_over_other_users_files(host, layers, uid, gid):
    host.make("app/public", "app/private", "app/own")
    for name, mode in (("public", 0o755), ("private", 0o660)):
        os.chown(host.home / "app" / name, uid, gid)
        (host.home / "app" / name).chmod(mode)
    (host.home / "app/own").chmod(0o600)
    view = served_by_root(host, *layers)
    view = view / "app" if HOME in layers else view

    assert (view / "own").read_text() == (view / "public").read_text() == "original"
    assert error_of((view / "private").read_text) == errno.EACCES
    assert error_of((view / "public").write_text, "changed") in (errno.EACCES, errno.EROFS)
    assert error_of((view / "public").chmod, 0o4755) in (errno.EPERM, errno.EOVERFLOW, errno.EROFS)
    status = (host.home / "app/public").stat()
    assert (status.st_mode & 0o7777, status.st_size) == (0o755, len("original"))


def test_a_vm_is_refused_a_folder_that_only_a_group_lets_the_owner_write(host):
    host.make("team/")
    os.chown(host.home / "team", 1234, -1)
    (host.home / "team").chmod(0o775)
    assert host.stage(writable("~/team"))
    with pytest.raises(Invalid, match=r"a VM changes only files that are the owner's.*chown -R"):
        served_by_root(host, writable("~/team"))
    assert not host.staging.exists()


def test_a_vm_is_refused_a_file_system_that_maps_no_ids(host):
    host.make("app/old/")
    subprocess.run(["mount", "-t", "ramfs", "test", host.home / "app/old"], check=True)
    assert host.stage(mount("~/app"))
    with pytest.raises(Invalid, match=r"needs an id-mapped mount.*ext4, xfs or btrfs"):
        served_by_root(host, mount("~/app"))
    assert not host.staging.exists()
