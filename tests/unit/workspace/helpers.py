"""An owner's folder and a guest, side by side on this machine. The guest's scripts, git and the commands are real."""

import os
import pwd
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from airlock.cli import _mirrors, airlock, work
from airlock.host import layout
from airlock.host.owner import Owner
from airlock.host.workspace.mirror import Mirror
from airlock.host.workspace.source import PermittedFolder
from airlock.host.workspace.transfer import Transfer

IDENTITY = "[user]\nname = The Owner\nemail = owner@lab.test\n[init]\ndefaultBranch = main\n"
REPOSITORY = """
git init -q; mkdir src; seq 30 > src/main; echo read me > README; echo .env > .gitignore
git add -A; git commit -qm first; echo more >> README; git commit -qam second
"""


def shell(script, folder, home, path=os.defpath):
    environment = {"PATH": path, "HOME": str(home), "LC_ALL": "C"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, check=False)
    assert not done.returncode, done.stderr
    return os.fsdecode(done.stdout)


def contents(folder, but=".git"):
    """By path: a link's target, or whether a file is executable and what it holds."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {but}
        for path in (Path(parent, name) for name in (*folders, *names) if name != but):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = ("link", os.fsencode(path.readlink()))
            elif path.is_file():
                kind = "program" if path.stat().st_mode & stat.S_IXUSR else "file"
                found[str(path.relative_to(folder))] = (kind, path.read_bytes())
    return found


class Guest:
    def __init__(self, host, name):
        self.host, self.name, self.root = host, name, Path(tempfile.mkdtemp(dir=host.top))
        self.workspace, self.path = self.root / "workspace", os.defpath
        places = (str(self.workspace), str(self.root / "store"), f"{os.geteuid()}:{os.getegid()}")
        self.transfer = Transfer(name, host.owner, 1 << 30, self.command, *places)
        host.guests[name] = self

    def command(self, argv, as_root):
        return ["env", "-i", f"PATH={self.path}", f"HOME={self.root}", *argv]

    def copy(self, folder=None, allowed=lambda folders: None, guest_written=()):
        self.transfer.copy_in(PermittedFolder(folder or self.host.folder, allowed, guest_written))
        return self

    def sh(self, script):
        return shell(script, self.workspace, self.root)

    def answering(self, script):
        """From now on this script runs in the workspace, whatever the host asks for."""
        argv = ["env", "-i", f"HOME={self.root}", "sh", "-c", f"cd {self.workspace}; cat >/dev/null; {script}"]
        self.transfer = replace(self.transfer, command=lambda *_: argv)

    def remove(self):
        """Gives the name under which its work is kept."""
        self.transfer.export(True, 60)
        return self.transfer.retire()

    @property
    def mirror(self):
        return Mirror.named(self.name)


class Host:
    def __init__(self, top):
        self.top, self.home, self.folder, self.guests = top, top / "home", top / "home/app", {}
        self.folder.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(IDENTITY)
        self.owner = Owner(pwd.getpwuid(os.geteuid()).pw_name, str(self.home), os.geteuid(), os.getegid())

    def sh(self, script):
        return shell(script, self.folder, self.home)

    def guest(self, name="box"):
        return Guest(self, name)

    def airlock(self, *arguments, status=0):
        result = CliRunner().invoke(airlock, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def refresh(self, mirror, with_history):
        if not mirror.is_kept:
            self.guests[mirror.name].transfer.export(with_history, 60)


@contextmanager
def new_host():
    """In memory, since the scripts flush the whole file system."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as top, pytest.MonkeyPatch.context() as patch:
        host = Host(Path(top))
        patch.setattr(layout, "STATE", host.top / "state")
        patch.setenv("HOME", str(host.home))
        patch.delenv("XDG_CONFIG_HOME", raising=False)
        for module in (_mirrors, work):
            patch.setattr(module, "refresh", host.refresh)
        yield host
