import subprocess
from pathlib import Path

from airlock.certificates import new_authority
from airlock.host.guest.settings import Settings
from airlock.host.guest.shell import Shell
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Result
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Revision

CA = new_authority("test").certificate


def settings(revision=None, **fields):
    return Settings(revision or Revision(), **{"ca_certificate": CA} | fields)


class Chroot:
    """The `run` of a backend, on a folder in a mount namespace that ends with the test."""

    def __init__(self, root, mounting):
        script = f"{mounting} && cd $PWD && touch dev/null && mount --bind /dev/null dev/null && echo ready && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script], cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.holder.stdout.readline() == b"ready\n"
        self.folder = Path(f"/proc/{self.holder.pid}/cwd")
        assert not self.folder.samefile("/")
        self.shell = Shell(self, "guest")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.holder.communicate()

    def command(self, _name, argv, *_, **__):
        inside = (f"--mount=/proc/{self.holder.pid}/ns/mnt", f"--root={self.folder}", f"--wd={self.folder}")
        return ["nsenter", *inside, *argv]

    def run(self, name, argv, stdin="", timeout=120):
        done = subprocess.run(
            self.command(name, argv),
            input=stdin,
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def sh(self, command, stdin=""):
        result = self.run("guest", ["/bin/sh", "-ec", command], stdin)
        assert result.status == 0, result.stdout + result.stderr
        return result.stdout

    def write(self, path, text):
        self.sh(f"mkdir -p $(dirname {path}); cat >{path}", text)
