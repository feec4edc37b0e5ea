"""The mount policy and staging against the real kernel, in a mount namespace of this file's own."""

import ctypes
import errno
import os
import pwd
import socket
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from airlock.host import mounts, paths
from airlock.host.mounts.calls import acting_as, mount_points
from airlock.host.owner import Owner
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.merge import merge
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.mounts import Mount
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from tests.unit.profile.helpers import spec_of

CLONE_NEWNS = 0x20000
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
        monkeypatch.setattr(paths, "STATE", Path(folder, "state"))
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
    assert not (host.home / "a").exists() and not paths.STATE.exists()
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
        ([writable("~/hooked")], "under readOnlyPaths"),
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

    monkeypatch.setattr(mounts, "note_guest_written", swap)
    with pytest.raises(Invalid, match="is a link"):
        host.stage(mount("~/src/app"))
    assert not host.staging.exists()


def test_a_checkouts_hooks_and_config_cannot_be_changed_replaced_or_moved_aside(host):
    host.make("app/.git/config", "app/.git/HEAD")
    [disk] = host.stage(writable("~/app"))
    git = Path(disk.source, ".git")
    (git / "HEAD").write_text("changed")
    assert disk.recursive and not disk.read_only
    assert {error_of((git / name).write_text, "x") for name in ("config", "hooks/pre-commit")} == {errno.EROFS}
    assert error_of((git / "HEAD").rename, git / "config") == errno.EBUSY
    assert {error_of(path.rename, f"{path}.old") for path in (git, git / "hooks")} == {errno.EBUSY}
    host.make("app/.git/hooks/made-by-the-owner")
    assert (git / "hooks/made-by-the-owner").exists()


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
    host.make("app/.git/config", "app/.git/HEAD")
    view = host.view(writable("~/app"))
    subprocess.run(
        ["unshare", "--mount", "sh", "-ec", f"umount -l {view}; {command}"], cwd=host.home / "app", check=True
    )
    assert sorted(mounts.replaced_paths(host.staging, mount_points())) == [
        f"{host.home}/app/{name}" for name in replaced
    ]


def test_a_worktrees_git_file_is_read_only(host):
    host.make("tree/.git")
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
    host.make("app/.git/config", "app/.git/hooks/", "app/file")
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
    mounts.require_copyable(sandbox, host.owner, [host.home / "src/main/.git"])
    report = refusal_of(mounts.require_copyable, sandbox, host.owner, [host.home / "src/main/.git", host.home / name])
    assert report.startswith(f"hosts.yml:7: workspace ~/src/tree: its history lies in {host.home / name}")
    assert cause in report and "a clone of its own" in report
