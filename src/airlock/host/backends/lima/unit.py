"""Where Lima's host agent and QEMU run: one systemd unit with its own root folder, users and network."""

import platform
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from airlock.host import files
from airlock.host.backends.interface import Power
from airlock.host.backends.lima import config
from airlock.host.backends.lima.config import HOME, SHARE, TAP, Settings
from airlock.host.layout import SandboxPaths
from airlock.host.network import netns
from airlock.library.backend import Failure, call, systemctl

_KVM = Path("/dev/kvm")
_SYSTEM = "/usr -/bin -/sbin -/lib -/lib64 -/etc/alternatives -/etc/ld.so.cache"
_OVERHEAD = 1 << 30  # what QEMU, the host agent and Lima's home may use beside the guest's memory
_CONFINED = (
    *("MountAPIVFS=yes", "ProtectSystem=strict", "ProtectProc=invisible", "PrivateDevices=yes", "PrivateIPC=yes"),
    # In a user namespace it cannot trace the owner's other processes, or follow their /proc/PID/root.
    *("PrivateUsers=yes", "NoNewPrivileges=yes", "CapabilityBoundingSet=", "LockPersonality=yes"),
    *("RestrictNamespaces=user", "RestrictRealtime=yes", "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK"),
    *("TasksMax=1024", "KillSignal=SIGKILL", "Before=airlock.service"),
    *(f"TemporaryFileSystem={folder}:mode=1777,size=64M" for folder in (HOME, "/tmp")),
)


def name(paths: SandboxPaths) -> str:
    return f"airlock-lima-{paths.name}.service"


def has_kvm() -> bool:
    """Lima takes KVM whenever it sees the device, so one that it could not open is not shown to it."""
    return _KVM.exists() and _KVM.stat().st_gid != 0 and bool(_KVM.stat().st_mode & stat.S_IWGRP)


def power(paths: SandboxPaths) -> Power:
    process = systemctl("show", "--value", "--property=MainPID", name(paths)).strip()
    try:
        state = Path("/proc", process, "stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):  # systemd gives 0 for a unit that does not run
        return Power.STOPPED
    return Power.FROZEN if state == "T" else Power.RUNNING


def signal(paths: SandboxPaths, signal_name: str) -> None:
    systemctl("kill", f"--signal={signal_name}", name(paths))


def stop(paths: SandboxPaths) -> None:
    """A pattern matches only a loaded unit. At shutdown, the ordered stop would wait for our own caller."""
    systemctl("stop", "--job-mode=ignore-dependencies", f"{name(paths)}*")


def launch(paths: SandboxPaths, settings: Settings) -> None:
    limactl = shutil.which("limactl", path="/usr/local/bin:/usr/bin")
    if not limactl:
        raise Failure("limactl is not installed; run site.yml against this host")
    program = Path(limactl).resolve()
    _connect(paths, settings)
    _write_files(paths, settings)
    variables = {
        "PATH": f"{program.parent}:/usr/bin:/bin",
        "HOME": "/tmp",
        "LIMA_HOME": HOME,
        f"QEMU_SYSTEM_{platform.machine().upper()}": f"{SHARE}/qemu",
    }
    call(
        *("systemd-run", "--quiet", "--collect", "--service-type=exec", f"--unit={name(paths)}"),
        f"--description=The Lima VM of {paths.name}",
        *(f"--property={line}" for line in (*_CONFINED, *_properties(paths, settings, program))),
        *(f"--setenv={key}={value}" for key, value in variables.items()),
        *("/bin/sh", f"{SHARE}/launch"),
    )


def _connect(paths: SandboxPaths, settings: Settings) -> None:
    """The second namespace has no address but loopback. It only bridges the guest's tap to the gate's link."""
    call("ip", "netns", "add", paths.vm_namespace.name)
    call("ip", "link", "set", settings.wire, "netns", paths.vm_namespace.name)
    steps = [
        "link set lo up",
        "link add bridge0 type bridge mcast_snooping 0",
        f"tuntap add {TAP} mode tap user {settings.uid}",
        *(f"link set {link} addrgenmode none" for link in ("bridge0", TAP, settings.wire) if netns.has_ipv6()),
        *(f"link set {link} master bridge0 up" for link in (TAP, settings.wire)),
        "link set bridge0 up",
    ]
    call("nsenter", f"--net={paths.vm_namespace}", "ip", "-batch", "-", stdin="\n".join(steps))


def _write_files(paths: SandboxPaths, settings: Settings) -> None:
    share, root = paths.lima / "share", paths.lima / "root"
    written = {
        share / "vm/lima.yaml": config.document(paths.name, settings, (share / "vm/kernel").exists()),
        share / "launch": config.LAUNCHER,
        share / "qemu": config.qemu_wrapper(f"qemu-system-{platform.machine()}", settings),
        share / "user": (paths.lima / "key").read_text(),
        share / "user.pub": (paths.lima / "key.pub").read_text(),
        root / "etc/passwd": f"owner:x:{settings.uid}:{settings.gid}::/tmp:/bin/sh\n",
        root / "etc/group": f"owner:x:{settings.gid}:\n",
    }
    for path, text in written.items():
        files.write(path, text, 0o755)
    for folder in (share, share / "vm", root, root / "etc"):
        folder.chmod(0o755)
    shutil.chown(share / "vm/diffdisk", settings.uid, settings.gid)
    (share / "vm/diffdisk").chmod(0o600)


def _properties(paths: SandboxPaths, settings: Settings, program: Path) -> Iterator[str]:
    yield from (f"User={settings.uid}", f"Group={settings.gid}", f"MemoryMax={settings.memory + _OVERHEAD}")
    yield from (f"NetworkNamespacePath={paths.vm_namespace}", f"RootDirectory={paths.lima}/root")
    yield from (f"BindReadOnlyPaths={_SYSTEM} {program}", f"BindPaths={paths.lima}/share:{SHARE}")
    for index, disk in enumerate(settings.disks):
        yield f"Bind{'ReadOnly' * disk.read_only}Paths={disk.source}:{config.mount_point(index)}"
    yield from ("BindPaths=/dev/net/tun", "DeviceAllow=/dev/net/tun rw")
    if has_kvm():
        yield from (f"BindPaths={_KVM}", f"DeviceAllow={_KVM} rw", f"SupplementaryGroups={_KVM.stat().st_gid}")
