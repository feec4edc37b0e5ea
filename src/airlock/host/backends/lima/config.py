"""A Machine as the files that Lima, QEMU and the guest are started with. No I/O.

Lima runs in its plain mode: no guest agent, so no forwarded port, and none of its own mounts. Its network leads
nowhere and carries only SSH. The link to the gate and the staged folders are added to QEMU's command line.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airlock.host.backends.interface import GUEST_ID, Disk, Drift, Machine
from airlock.library.backend import GUEST_MAC, Link

# Where things are for the confined processes.
SHARE = "/airlock"
HOME = "/lima"
TAP = "tap0"
SSH_PORT = 2222

LOGIN = "airlock-lima"  # apart from the guest's user, whose dotfiles would otherwise run before every command
READY = "/run/airlock-ready"
_LOGIN_ID = 9999
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# Lima's home is made anew in memory at each start, so nothing that was written there is ever read again.
LAUNCHER = f"""\
set -e
mkdir {HOME}/_config {HOME}/vm
install -m 600 {SHARE}/user {SHARE}/user.pub {HOME}/_config
ln -s {SHARE}/vm/* {HOME}/vm
limactl --version | cut -d ' ' -f 3 > {HOME}/vm/lima-version
limactl start --foreground --tty=false vm || tail -n 20 {HOME}/vm/ha.stderr.log
"""


@dataclass(frozen=True)
class Settings:
    """All that a start needs. None of it can change while the VM runs."""

    cpus: int
    memory: int
    disk: int
    uid: int
    gid: int
    wire: str
    link: str
    disks: tuple[Disk, ...]

    @classmethod
    def of(cls, machine: Machine) -> Settings:
        assert machine.uid and machine.gid and machine.disk, "Lima never runs as root, and always has a disk size"
        sizes = (machine.cpus, machine.memory, machine.disk)
        return cls(*sizes, machine.uid, machine.gid, machine.wire, machine.link, machine.disks or ())


def drift(actual: Settings, machine: Machine) -> list[Drift]:
    return [
        Drift(key, str(getattr(actual, key)), str(wanted), needs_restart=True)
        for key, wanted in vars(Settings.of(machine)).items()
        if getattr(actual, key) != wanted and not (key == "disks" and machine.disks is None)
    ]


def document(name: str, settings: Settings, own_kernel: bool) -> str:
    """lima.yaml. It names no `base`, which would mount the home folder."""
    script = _guest_setup(name, settings).replace("{{", '{{"{{"}}')  # Lima reads it as a Go template
    return json.dumps(
        {
            "vmType": "qemu",
            "plain": True,
            "images": [{"location": f"{SHARE}/vm/basedisk"}],
            "cpus": settings.cpus,
            "memory": str(settings.memory),
            "disk": str(settings.disk),
            "firmware": {"legacyBIOS": own_kernel},
            "user": {"name": LOGIN, "uid": _LOGIN_ID, "home": f"/home/{LOGIN}", "comment": "Airlock"},
            "ssh": {"localPort": SSH_PORT, "loadDotSSHPubKeys": False, "forwardAgent": False, "forwardX11": False},
            "propagateProxyEnv": False,
            "hostResolver": {"enabled": False},
            "dns": [Link(settings.link).gate],
            "provision": [{"mode": "system", "script": script}],
        },
        ensure_ascii=False,
    )


def mount_point(index: int) -> str:
    return f"/mnt/{index}"


def qemu_wrapper(program: str, settings: Settings) -> str:
    """What Lima runs in place of QEMU. It also does so to ask for versions and features, then with no -pidfile."""
    extra = ["-netdev", f"tap,id=gate,ifname={TAP},script=no,downscript=no"]
    extra += ["-device", f"virtio-net-pci,netdev=gate,mac={GUEST_MAC},romfile="]
    for index, disk in enumerate(settings.disks):
        share = f"local,mount_tag=airlock{index},path={mount_point(index)},security_model=none,multidevs=remap"
        extra += ["-virtfs", share + ",readonly=on" * disk.read_only]
    # 9p maps no ids, so QEMU itself must see the owner as the guest's user.
    needs_map = settings.disks and (settings.uid, settings.gid) != (GUEST_ID, GUEST_ID)
    mapped = f"unshare --map-user={GUEST_ID} --map-group={GUEST_ID} " if needs_map else ""
    return f"""\
#!/bin/sh
case "$*" in *-pidfile*) exec {mapped}{program} "$@" {shlex.join(extra)} ;; esac
exec {program} "$@"
"""


def remote_command(argv: Sequence[str], env: Mapping[str, str], user: int, cwd: str) -> str:
    """What the login's shell is given, to run `argv` as `user` with only these variables."""
    variables = [f"{key}={value}" for key, value in {"PATH": _PATH, "HOME": "/root", "LANG": "C.UTF-8", **env}.items()]
    run = shlex.join([*variables, "/bin/sh", "-c", 'cd "$0" && exec "$@"', cwd, *argv])
    return f"exec sudo -n -u '#{user}' -- env -i ${{TERM:+\"TERM=$TERM\"}} {run}"


def _guest_setup(name: str, settings: Settings) -> str:
    """Runs at every boot. It protects nothing: a guest that undoes it only loses its way to the gate."""
    link = Link(settings.link)
    mounts = [
        f"mkdir -p {shlex.quote(disk.guest_path)}\nmount -t 9p -o trans=virtio,version=9p2000.L,msize=524288,"
        f"cache=mmap,{'ro' if disk.read_only else 'rw'} airlock{index} {shlex.quote(disk.guest_path)}\n"
        for index, disk in sorted(enumerate(settings.disks), key=lambda pair: pair[1].guest_path)
    ]
    return f"""\
#!/bin/sh
set -e
echo {name} > /proc/sys/kernel/hostname
grep -qxF '127.0.1.1 {name}' /etc/hosts || echo '127.0.1.1 {name}' >> /etc/hosts
nic=$(basename "$(dirname "$(grep -lx {GUEST_MAC} /sys/class/net/*/address)")")
[ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6
ip link set "$nic" up
ip address replace {link.guest}/{link.prefix} dev "$nic"
ip route replace default via {link.gate} dev "$nic"
{{ resolvectl dns "$nic" {link.gate} && resolvectl domain "$nic" '~.'; }} ||
    {{ rm -f /etc/resolv.conf && echo nameserver {link.gate} > /etc/resolv.conf; }}
{"".join(mounts)}touch {READY}
"""
