"""The survey, on a host that is a folder. It must see all that the roles would repair, or site.yml leaves them out."""

import os
import pwd
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from airlock.host import layout
from airlock.host.apply import daemons, survey
from airlock.library.backend import Failure
from airlock.library.host_setup import download_proxy, kernel
from airlock.library.installation import UpstreamProxy, incus_setup, installed

inotify = incus_setup.inotify
ROOT = Path(__file__).parents[3]
PROXY = {"host": "proxy.example", "port": 3128}
# Each task that the three roles run on an installed host, and the drifts below that stand for it.
COVERED = {
    "Refuse a host that cannot hold an airlock": (),  # it repairs nothing, and runs before any change
    "Check the kernel and the disk": ("AppArmor is lost", "the note on AppArmor"),
    "Look for Incus": (),  # site.yml compares the packages
    "Install Incus": (),
    "Restart Incus, which looks for AppArmor and QEMU only when it starts": (),
    "Create the project, the pool and local images": (
        *("no pool", "no project", "another image", "Incus is down"),
        *("a low limit", "a limit that a reboot would lower"),
    ),
    "Find the way to the downloads": ("a new proxy", "an old proxy"),
    "Look for the packages that Guard needs": (),
    "Install the packages that Guard needs": (),
    "Create the user who owns root's workspaces": ("no user", "another shell"),
    "Install Guard, its units and the airlock command": ("a file", "a new release", "no release", "venv", "a wheel"),
    "Install the units of the watchdog, the disks and the boot": ("a unit", "a unit's mode"),
    "Run the daemons, on the installed release": ("stopped", "disabled", "old code runs"),
}
DRIFTS = {
    "AppArmor is lost": lambda host: (host.folder / "apparmor").rmdir(),
    "the note on AppArmor": lambda host: kernel.WITHOUT_APPARMOR.touch(),
    "no pool": lambda host: host.incus.pop("/storage-pools/airlock"),
    "no project": lambda host: host.incus.pop("/projects/airlock"),
    "another image": lambda host: (host.folder / "image").write_text("other"),
    "Incus is down": lambda host: host.incus.clear(),
    "a low limit": lambda host: (host.folder / "max_inotify_watches").write_text("8192\n"),
    "a limit that a reboot would lower": lambda host: inotify.AT_BOOT.unlink(),
    "a new proxy": lambda host: host.wanted.update(proxy=PROXY),
    "an old proxy": lambda host: download_proxy.PYTHON.write_text("#!/bin/sh\n"),
    "no user": lambda host: host.wanted["user"].update(name="no such user"),
    "another shell": lambda host: host.wanted["user"].update(shell="/another"),
    "a file": lambda host: (host.folder / "file").write_text("edited"),
    "a new release": lambda host: host.wanted.update(digest="b" * 64),
    "no release": lambda host: installed.release_folder(host.wanted["digest"]).rmdir(),
    "venv": lambda host: installed.UNSOUND.touch(),
    "a wheel": lambda host: (host.folder / "stray-1.0.dist-info").mkdir(),
    "a unit": lambda host: (host.folder / "unit").write_text("edited"),
    "a unit's mode": lambda host: (host.folder / "unit").chmod(0o666),
    "stopped": lambda host: host.states.append("inactive"),
    "disabled": lambda host: host.states.append("disabled"),
    "old code runs": lambda host: (host.folder / "running-release").write_text("older"),
}


@pytest.fixture
def host(tmp_path, monkeypatch):
    def query(path):
        if not incus:
            raise Failure("Incus does not answer")
        return incus.get(path)

    def systemctl(*argv):
        return "active" if "--property=ActiveState" in argv else " ".join(states)

    for module, names in {
        installed: ("PINS", "CURRENT", "UNSOUND"),
        kernel: ("WITHOUT_APPARMOR",),
        download_proxy: ("PYTHON",),
        incus_setup: ("DIGESTS",),
        inotify: ("AT_BOOT",),
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, tmp_path / name)
    for module, name, value in (
        *((installed, "HOME", tmp_path), (installed, "PACKAGES", tmp_path), (layout, "STATE", tmp_path)),
        *((installed, "PYTHON", installed.SYSTEM_PYTHON), (installed, "LAUNCHERS", {})),
        *((kernel, "_APPARMOR", tmp_path / "apparmor"), (kernel, "_SETTINGS", tmp_path)),
        *((incus_setup, "query", query), (incus_setup, "installing", (tmp_path / "file").open)),
        *((incus_setup.incus_cluster, "this_member", str), (daemons, "systemctl", systemctl)),
        (inotify, "_SETTINGS", tmp_path),
        (survey, "call", lambda *argv: "installed git\nconfig-files sudo\n"),
    ):
        monkeypatch.setattr(module, name, value)
    me, release = pwd.getpwuid(os.getuid()), installed.release_folder("a" * 64)
    for folder in (release, tmp_path / "pip", tmp_path / "apparmor"):
        folder.mkdir(parents=True)
    texts = {"PINS": "pins", "CURRENT": f"{release}\n", "running-release": daemons._installed()}
    for name, text in (texts | dict.fromkeys(("file", "unit", "image"), "text")).items():
        (tmp_path / name).write_text(text)
    (tmp_path / "unit").chmod(0o644)
    for name, limit in (("max_inotify_watches", 8192), ("max_inotify_instances", 2**31 - 1)):
        (tmp_path / name).write_text(f"{limit}\n")
    inotify.raise_limits()
    states, aliases = ["active", "enabled"], [{"name": "mine", "target": incus_setup.digest_of(tmp_path / "image")}]
    incus = {"/projects/airlock": {"": ""}, "/storage-pools/airlock": {"": ""}, "/images/aliases?recursion=1": aliases}
    wanted = {"digest": "a" * 64, "requirements": "pins", "proxy": None, "login": ""}
    wanted |= {"files": {f"{tmp_path}/file": "text"}, "units": {f"{tmp_path}/unit": "text"}}
    wanted["user"] = {"name": me.pw_name, "home": me.pw_dir, "shell": me.pw_shell}
    wanted["incus"] = {"require_apparmor": True, "virtual_machines": False, "pool_driver": "dir", "pool_source": ""}
    wanted["incus"]["images"] = [{"alias": "mine", "file": f"{tmp_path}/image"}]
    return SimpleNamespace(folder=tmp_path, wanted=wanted, incus=incus, states=states)


@pytest.mark.parametrize("drift", DRIFTS)
def test_each_drift_alone_is_a_difference(host, drift):
    before = survey.survey(host.wanted)
    assert (before["differences"], before["packages"]) == ([], ["git"])
    DRIFTS[drift](host)
    assert survey.survey(host.wanted)["differences"]


def test_a_low_limit_is_raised_and_a_higher_one_is_left(host):
    limits = [int((host.folder / f"max_inotify_{name}").read_text()) for name in ("watches", "instances")]
    assert limits == [1048576, 2**31 - 1]
    assert inotify.AT_BOOT.read_text() == "user.max_inotify_watches = 1048576\n"


def test_a_proxy_is_current_only_with_its_script_a_python_and_incus_told(host, monkeypatch):
    def differs(python, must_tell_incus):
        download_proxy.PYTHON.write_text(download_proxy.script(variables, python))
        monkeypatch.setattr(download_proxy, "tell_incus", lambda wanted, check: must_tell_incus)
        return bool(survey.survey(host.wanted | {"proxy": PROXY})["differences"])

    variables = download_proxy.variables(UpstreamProxy(**PROXY), "")
    assert [differs("/bin/sh", False), differs("/bin/sh", True), differs("/gone", False)] == [False, True, True]


def test_no_task_of_the_roles_that_install_is_without_its_check():
    files = (ROOT / "roles" / role / "tasks/main.yml" for role in ("incus", "guard", "watchdog"))
    assert [task["name"] for file in files for task in yaml.safe_load(file.read_text())] == list(COVERED)
    assert [drift for drifts in COVERED.values() for drift in drifts] == list(DRIFTS)


def test_an_image_is_read_again_only_after_a_change_even_one_that_keeps_its_size_and_time(host, monkeypatch):
    image = host.folder / "image"
    monkeypatch.setattr(incus_setup, "_COARSEST_TICK", -1)
    first, before = incus_setup.digest_of(image), image.stat()
    with monkeypatch.context() as unread:
        unread.delattr("hashlib.file_digest")
        assert incus_setup.digest_of(image) == first
    while image.stat().st_ctime_ns == before.st_ctime_ns:
        image.write_text("TEXT")
        os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert incus_setup.digest_of(image) != first
