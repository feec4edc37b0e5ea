import shutil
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


def copy_program(program, root, path):
    """With the libraries that it needs."""
    words = subprocess.run(["ldd", program], capture_output=True, text=True).stdout.split()
    for source, target in {program: path, **{word: word for word in words if word.startswith("/")}}.items():
        (root / target[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / target[1:])


def busybox_root(root):
    copy_program(busybox := shutil.which("busybox"), root, busybox)
    for folder in ("bin", "dev", "etc", "root"):
        (root / folder).mkdir(exist_ok=True)
    subprocess.run(["chroot", root, busybox, "--install", "-s", "/bin"], check=True)
    return Chroot(root, "true")


class Chroot:
    """The `run` of a backend, on a folder with mounts and a host name that end with the test."""

    def __init__(self, root, mounting):
        devices = " && ".join(
            f"touch dev/{each} && mount --bind /dev/{each} dev/{each}" for each in ("null", "urandom")
        )
        script = f"{mounting} && cd $PWD && {devices} && echo ready && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--uts", "sh", "-c", script], cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE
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
        inside = (f"--target={self.holder.pid}", "--mount", "--uts", f"--root={self.folder}", f"--wd={self.folder}")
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
