"""Mounts as real guests see them."""

import shlex

import pytest

from tests.lab.driver import eventually

OWNER = "mounts-owner"
HOME = f"/home/{OWNER}"
READ_ONLY, BUSY, DENIED = "Read-only file system", "Device or resource busy", "permission denied"
LOCKED = "not mounted"  # umount's words for a mount that the kernel has locked to its parent

FILES = f"""
set -e
useradd --create-home --uid 1001 {OWNER}
runuser -u {OWNER} -- bash -ec '
    cd; mkdir -p src/app data/disk private .ssh .config/gcloud .config/tool
    echo original | tee data/file private/diary .ssh/id .config/gcloud/key .config/tool/rc note
    git config --global user.name a; git config --global user.email a@lab.test
    git init --initial-branch=main src/app; git -C src/app commit --allow-empty --message first
    git init shared/repo; git init --bare up.git
    mkdir -p shared/inner shared/ci; echo original > shared/ci/deploy'
mount -t tmpfs -o uid=1001 test {HOME}/data/disk
"""


def sandbox(name, *mounts, policy=None, **keys):
    overrides = {"mounts": mounts, "mountPolicy": policy}
    return {"name": f"mounts-{name}", "image": "lab/debian", "owner": OWNER, "overrides": overrides, **keys}


DEV = sandbox(
    "dev",
    {"hostPath": "~/data", "guestPath": "/data"},
    {"hostPath": "~/.config/tool", "guestPath": "/tool"},
    {"hostPath": "~/shared", "guestPath": "/shared", "writable": True, "readOnlyPaths": ["ci/deploy"]},
    workspace={"hostPath": "~/src/app", "live": True},
)
INNER = sandbox("inner", {"hostPath": "~/shared/inner"}, {"hostPath": "~/shared/repo", "writable": True})
WHOLE_HOME = sandbox("home", {"hostPath": "~", "guestPath": "/host"}, policy={"allowHome": True})
ROOTS = sandbox("root", profiles=["strict"], owner="root")


@pytest.fixture(scope="module", autouse=True)
def sandboxes(lab):
    try:
        lab.host(FILES)
        with lab.sandboxes(DEV, INNER, WHOLE_HOME, ROOTS):
            yield
        kept = lab.host(f"cat {HOME}/data/file {HOME}/note; test -d /root/agentctl/workspaces/mounts-root")
        assert kept.stdout == "original\n" * 2
        assert "/mounts-" not in lab.host("findmnt --list --output TARGET | grep -v ^/home/").stdout
    finally:
        lab.host(f"umount {HOME}/data/disk; userdel --remove {OWNER}", check=False)
        lab.host("rm -rf /root/agentctl/workspaces/mounts-root")


def complaint(lab, name, script):
    """What a command of the guest's root says as it fails."""
    result = lab.guest(name, script, root=True, check=False)
    assert not result.ok, result
    return result.stderr


def as_owner(lab, script):
    return lab.host(f"cd {HOME}/src/app && runuser -u {OWNER} -- bash -ec {shlex.quote(script)}").stdout


def status(lab, name):
    return lab.host(f"airlock status {name}").stdout


def test_what_the_guest_writes_in_the_workspace_belongs_to_its_owner(lab):
    assert "?? new" in lab.guest("mounts-dev", "cd /workspace && echo work > new && git status --short").stdout
    as_owner(lab, "git add new; git commit --message work")
    assert lab.guest("mounts-dev", "git -C /workspace log -1 --format=%s").stdout == "work\n"
    assert lab.host(f"stat --format=%u:%U {HOME}/src/app/new; cat {HOME}/src/app/new").stdout == f"1001:{OWNER}\nwork\n"


def test_the_guest_cannot_lead_the_owners_git_to_other_settings(lab):
    """The twin is /shared, whose readOnlyPaths leave .git writable."""
    script = """
        mkdir .git/c; cp .git/config .git/c; ln -s ../objects ../refs .git/c
        git config --file .git/c/config core.fsmonitor 'touch ran; false'; echo c > .git/commondir
    """
    refused = lab.guest("mounts-dev", f"cd /workspace; {script}", check=False)
    assert ".git/commondir: Read-only file system" in refused.stderr
    as_owner(lab, "git status; test ! -e ran")
    lab.guest("mounts-dev", f"cd /shared/repo; {script}")
    as_owner(lab, "cd ~/shared/repo; git status; rm -r ran .git/c .git/commondir")


def test_the_owners_git_works_while_the_sandbox_runs(lab):
    as_owner(lab, "git remote add origin ~/up.git; git config a.b c; git branch -m trunk; git push -u origin trunk")
    seen = lab.guest("mounts-dev", "cd /workspace; git config a.b; git rev-parse --abbrev-ref @{upstream}")
    assert seen.stdout.split() == ["c", "origin/trunk"]
    assert "quarantined" not in status(lab, "mounts-dev")


def test_roots_workspace_is_created_for_an_unprivileged_user(lab):
    lab.guest("mounts-root", "touch /workspace/new")
    found = lab.host("cd /root/agentctl/workspaces/mounts-root; stat --format='%U %a' .; stat --format=%U new")
    assert found.stdout == "airlock-workspace 700\nairlock-workspace\n"


def test_guest_root_cannot_give_a_file_to_the_hosts_root_or_use_setuid(lab):
    lab.guest("mounts-dev", "touch /workspace/mine && chown 0:0 /workspace/mine", root=True)
    assert lab.host(f"stat --format=%u {HOME}/src/app/mine").stdout != "0\n"
    lab.guest("mounts-dev", "mount -o remount,bind,suid,dev /workspace", root=True, check=False)
    options = lab.guest("mounts-dev", "findmnt --noheadings --output OPTIONS /workspace").stdout.strip().split(",")
    assert {"nosuid", "nodev"} <= set(options)


@pytest.mark.parametrize(
    ("name", "folder"),
    [("mounts-dev", "/tool"), ("mounts-dev", "/data"), ("mounts-dev", "/data/disk"), ("mounts-home", "/host/data")],
)
def test_a_read_only_mount_holds_against_guest_root(lab, name, folder):
    lab.guest(name, f"ls {folder}")
    assert DENIED in complaint(lab, name, f"mount -o remount,bind,rw {folder}")
    assert READ_ONLY in complaint(lab, name, f"touch {folder}/new")


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        ("echo changed >> /workspace/.git/config", READ_ONLY),
        ("touch /workspace/.git/hooks/pre-commit", READ_ONLY),
        ("mv /workspace/.git /workspace/old", BUSY),
        ("mv /workspace/.git/hooks /workspace/.git/old", READ_ONLY),
        ("umount /workspace/.git", LOCKED),
        ("mount -o remount,bind,rw /workspace/.git", DENIED),
        ("echo changed > /shared/ci/deploy", READ_ONLY),
        ("mv /shared/ci /shared/old", BUSY),
    ],
)
def test_read_only_paths_cannot_be_written_moved_or_unmounted(lab, attempt, error):
    lab.guest("mounts-dev", "touch /workspace/free /shared/ci/free")
    assert error in complaint(lab, "mounts-dev", attempt)


def test_the_home_folder_lacks_its_denied_paths(lab):
    lab.host(f"runuser -u {OWNER} -- mkdir {HOME}/.aws")
    assert lab.guest("mounts-home", "cat /host/note /host/.config/tool/rc").stdout == "original\n" * 2
    assert LOCKED in complaint(lab, "mounts-home", "umount --lazy /host/.config/tool")
    listing = lab.guest("mounts-home", "find /host", root=True).stdout
    assert not any(name in listing for name in (".ssh", ".aws", "gcloud"))


def test_a_link_that_another_guest_plants_between_two_starts_stops_the_start(lab):
    lab.host("airlock stop mounts-inner")
    lab.guest("mounts-dev", f"rmdir /shared/inner && ln -s {HOME}/private /shared/inner")
    refused = lab.host("airlock start mounts-inner", check=False)
    assert not refused.ok and "could have planted it" in refused.output
    assert "airlock start mounts-inner" in complaint(lab, "mounts-inner", "true")
    lab.guest("mounts-dev", "rm /shared/inner && mkdir /shared/inner")
    lab.host("airlock start mounts-inner")
    assert lab.guest("mounts-inner", f"ls -A {HOME}/shared/inner").stdout == ""


def test_a_sandbox_runs_on_when_another_replaces_what_it_was_free_to(lab):
    assert READ_ONLY in complaint(lab, "mounts-inner", f"touch {HOME}/shared/repo/.git/new")
    lab.guest("mounts-dev", "cd /shared/repo && mv .git old && cp -a old .git")
    eventually(lambda: lab.host("grep shared/repo/.git /run/airlock/mounts-inner/excused.json", check=False).ok)
    assert "quarantined" not in status(lab, "mounts-inner")
    lab.guest("mounts-inner", f"touch {HOME}/shared/repo/new")


def test_a_guest_that_replaces_a_read_only_path_is_quarantined(lab):
    assert "quarantined" not in status(lab, "mounts-dev")
    replace = "cd /workspace && umount --lazy /workspace && cp -a .git copy && mv .git old && mv copy .git"
    lab.guest("mounts-dev", f"(sleep 1; {replace}) &>/dev/null &", root=True)
    try:
        eventually(lambda: f"read-only path replaced: {HOME}/src/app/.git;" in status(lab, "mounts-dev"))
    finally:
        lab.host("airlock release mounts-dev")
    lab.host("airlock stop mounts-dev && airlock start mounts-dev")
    assert READ_ONLY in complaint(lab, "mounts-dev", "echo changed > /workspace/.git/config")
    assert "quarantined" not in status(lab, "mounts-dev") + status(lab, "mounts-inner")


def test_a_play_reports_every_refused_mount_and_creates_nothing(lab):
    policy = {"createMissing": True, "allowedRoots": ["~"], "denyPaths": ["~/private"]}
    bad = sandbox("bad", *({"hostPath": path} for path in ("~/made", "~/.ssh", "/srv", "~/private")), policy=policy)
    run = lab.play({"sandbox_instances": [bad]}, check=False)
    report = " ".join(run.output.split())
    assert not run.ok
    assert all(cause in report for cause in ("the built-in list", "outside the allowedRoots", "in denyPaths"))
    lab.host(f"test ! -e {HOME}/made")
    assert "mounts-bad" not in lab.host("incus list --project airlock --format csv").stdout
