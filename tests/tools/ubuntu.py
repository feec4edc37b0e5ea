"""A stand-in for a stock Ubuntu host, which the lab cannot have: this machine's programs under Ubuntu's files.

It is an overlay in namespaces of its own, with no network, so nothing that runs there changes the machine. apt, dpkg
and systemd's reader of sysctl.d are real. The kernel's files, the archive's packages, systemctl and Incus are not.
"""

import json
import os
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from tests.lab.driver import CHECKOUT, Result

NOBLE = {
    "etc/os-release": """PRETTY_NAME="Ubuntu 24.04.3 LTS"
NAME="Ubuntu"
VERSION_ID="24.04"
VERSION="24.04.3 LTS (Noble Numbat)"
VERSION_CODENAME=noble
ID=ubuntu
ID_LIKE=debian
UBUNTU_CODENAME=noble
""",
    "etc/lsb-release": "DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE=24.04\nDISTRIB_CODENAME=noble\n",
    "etc/debian_version": "trixie/sid\n",
    "etc/subuid": "ubuntu:100000:65536\n",
    "etc/subgid": "ubuntu:100000:65536\n",
    "etc/apt/sources.list": "# Ubuntu sources have moved to /etc/apt/sources.list.d/ubuntu.sources\n",
    "etc/apt/sources.list.d/ubuntu.sources": """Types: deb
URIs: file:/srv/ubuntu/
Suites: noble
Components: main universe
Trusted: yes
""",
    "usr/lib/sysctl.d/10-apparmor.conf": """# Restrict unprivileged user namespaces
kernel.apparmor_restrict_unprivileged_userns = 1
""",
    "kernel/apparmor_restrict_unprivileged_userns": "1\n",
    "kernel/apparmor_restrict_unprivileged_unconfined": "0\n",
    "sys/module/apparmor/parameters/enabled": "Y\n",
    "sys/kernel/security/apparmor/profiles": "",
}
# What 26.04 adds, and Canonical advises for 24.04.
HARDENED = """
echo 'kernel.apparmor_restrict_unprivileged_unconfined = 1' >> /usr/lib/sysctl.d/10-apparmor.conf
echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_unconfined
"""
# Ubuntu 24.04 has no incus-base.
ARCHIVE = {
    "main": "apparmor btrfs-progs gdisk ovmf qemu-system-modules-spice qemu-system-x86 qemu-utils",
    "universe": "incus incus-client virtiofsd",
}
_PROGRAMS = {"incus-client": "usr/bin/incus", "apparmor": "usr/sbin/apparmor_parser"}
_INCUS = {
    "/1.0": {"config": {}, "environment": {"server_version": "6.0.0", "server_name": "noble", "driver": "lxc"}},
    "/1.0/cluster": {"server_name": ""},
    "/1.0/projects/airlock": {"name": "airlock"},
    "/1.0/storage-pools/airlock": {"driver": "dir", "status": "Created", "config": {"source": "/srv"}},
}
_BOOT = """
set -e
cd "$1"
mount --mkdir -t tmpfs none top
mkdir top/upper top/work
mount --mkdir -t overlay -o lowerdir=/,upperdir=top/upper,workdir=top/work none top/root
cd top/root
rm -rf etc/os-release etc/apt etc/airlock etc/sysctl.d/* opt/airlock var/lib/airlock var/lib/apt/lists/* var/lib/dpkg
rm -f usr/bin/incus usr/bin/lsb_release usr/bin/systemctl usr/sbin/apparmor_parser
for folder in dev sys run tmp; do mount -t tmpfs none $folder; done
for device in null urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
mkdir -p dev/shm var/lib/incus var/lib/dpkg/updates etc/apt/apt.conf.d etc/apt/preferences.d ".$2"
touch var/lib/dpkg/status
cp -r --remove-destination "$1"/files/* .
mount -t proc none proc
mount --bind kernel proc/sys/kernel
mount --bind "$1/incus" var/lib/incus
mount --rbind -o ro "$2" ".$2"
cp usr/bin/cat run/systemd
exec chroot . /run/systemd
"""
_SYSTEMCTL = '#!/bin/sh\necho "$*" >> /run/systemctl.log\nprintf "LoadState=loaded\\nActiveState=active\\n"\n'


class _Incus(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = {"type": "sync", "metadata": _INCUS.get(self.path)}
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(answer).encode())


def _write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def _publish(folder, scratch):
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    folder.mkdir(parents=True)
    for component, names in ARCHIVE.items():
        index = ""
        for name in names.split():
            control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: empty\n"
            _write(scratch / name / "DEBIAN/control", control)
            if name in _PROGRAMS:
                _write(scratch / name / _PROGRAMS[name], "#!/bin/sh\n", 0o755)
            subprocess.run(["dpkg-deb", "--build", scratch / name, folder / f"{name}.deb"], check=True)
            digest = subprocess.check_output(["sha256sum", folder / f"{name}.deb"], text=True).split()[0]
            size = (folder / f"{name}.deb").stat().st_size
            index += f"{control}Filename: {name}.deb\nSize: {size}\nSHA256: {digest}\n\n"
        _write(folder / f"dists/noble/{component}/binary-{architecture}/Packages", index)


@contextmanager
def booted(folder):
    """Gives a function that runs a shell script there, from the top of the checkout."""
    for name, text in NOBLE.items():
        _write(folder / "files" / name, text)
    _write(folder / "files/usr/bin/systemctl", _SYSTEMCTL, 0o755)
    _publish(folder / "files/srv/ubuntu", folder / "packages")
    (folder / "incus").mkdir()
    namespaces = ["--mount", "--net", "--pid"]
    command = ["unshare", *namespaces, "--fork", "sh", "-c", _BOOT, "boot", folder, CHECKOUT]
    with (
        socketserver.UnixStreamServer(str(folder / "incus/unix.socket"), _Incus) as incus,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder,
    ):
        holder.stdin.write("chrooted\n")
        holder.stdin.flush()
        assert holder.stdout.readline() == "chrooted\n"
        first = subprocess.check_output(["pgrep", "--parent", str(holder.pid)], text=True).strip()

        def run(script):
            enter = ["nsenter", "--target", first, *namespaces, "--root", f"--wdns={CHECKOUT}", "sh", "-ec", script]
            env = {"PATH": f"{CHECKOUT}/.venv/bin:{os.defpath}:/usr/sbin", "HOME": "/tmp", "LC_ALL": "C.UTF-8"}
            done = subprocess.run(enter, env=env, input="", capture_output=True, text=True, timeout=300, check=False)
            return Result(done.returncode, done.stdout, done.stderr)

        threading.Thread(target=incus.serve_forever).start()
        try:
            yield run
        finally:
            incus.shutdown()
