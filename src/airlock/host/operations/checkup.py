"""What `airlock doctor` looks at."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_network
from pathlib import Path

from airlock.host import layout
from airlock.host.backends.lima import cell
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.network.units import systemctl
from airlock.host.operations.instance import Instance
from airlock.host.operations.status import statuses
from airlock.host.state.states import State
from airlock.host.state.store import Store, load_site
from airlock.library.backend import Failure, Incus, call, query

_IDS_A_GUEST = 65536
_LOW_ON_SPACE = 256 * 1024 * 1024
_PLAY = "run site.yml"


@dataclass(frozen=True)
class Finding:
    verdict: str  # ok, warn or fail
    subject: str
    detail: str


class _Weak(Exception):
    """It works, with less protection than it could have."""


def findings() -> list[Finding]:
    return [_find(subject, check) for subject, check in _checks()]


def _find(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except _Weak as weak:
        return Finding("warn", subject, str(weak))
    except (Failure, OSError) as failure:
        return Finding("fail", subject, str(failure))


def _checks() -> Iterator[tuple[str, Callable[[], str]]]:
    yield "tools", _tools
    used = {Store(paths).record().guest.build.backend for paths in layout.sandboxes()}
    if "incus" in used or (not used and shutil.which("incus")):
        yield from {"Incus": _incus, "pool": _pool, "id ranges": _ids}.items()
    if "lima" in used:
        yield "Lima", _lima
    yield from {"cgroups": _cgroups, "address ranges": _ranges, "journal space": _space}.items()
    for unit in ("airlock-watchdog.service", "airlock.service"):
        yield unit, partial(_unit, unit)
    for paths in layout.sandboxes():
        yield f"sandbox {paths.name}", partial(_sandbox, paths)


def _tools() -> str:
    tools = ("nft", "dnsmasq", "ip", "sudo", "ssh-keygen")
    if missing := [tool for tool in tools if not shutil.which(tool, path=f"{os.defpath}:/usr/sbin")]:
        raise Failure(f"{', '.join(missing)} missing; {_PLAY}")
    return ", ".join(tools)


def _incus() -> str:
    version: str = query("")["environment"]["server_version"]
    if int(version.split(".")[0]) < 6:
        raise Failure(f"{version} is too old; install 6.0 or later")
    return version


def _lima() -> str:
    version = call("runuser", "-u", "nobody", "--", "limactl", "--version").split()[-1]
    if not cell.has_kvm():
        raise _Weak(f"{version}, with no usable /dev/kvm: VMs are emulated, which is slow and isolates less")
    return version


def _pool() -> str:
    if not Incus().enforces_disk_size():
        raise _Weak("no quotas, so a guest can fill it; use btrfs, zfs or lvm on a host that is not a container")
    return "enforces disk sizes"


def _ids() -> str:
    counts = (re.findall(r"(?m)^root:\d+:(\d+)$", Path(f"/etc/sub{kind}id").read_text()) for kind in "ug")
    room = min(max(map(int, found), default=0) for found in counts) // _IDS_A_GUEST - 1
    if room <= len(layout.sandboxes()):
        raise Failure("no room for another container; widen root's range in /etc/subuid and /etc/subgid")
    return f"room for {room:,} containers"


def _cgroups() -> str:
    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
        raise _Weak("version 1, where systemd may not apply Guard's second address filter; boot with version 2")
    return "version 2"


def _ranges() -> str:
    boundary = load_site().boundary
    for name, cidr in (("link_cidr", boundary.link_cidr), ("names_cidr", boundary.names_cidr)):
        for link in host_network().on_link:
            if ip_network(link).overlaps(ip_network(cidr)):
                raise _Weak(f"guests cannot reach {link}, which overlaps {cidr}; move guard_boundary.{name}")
    return f"{boundary.link_cidr} and {boundary.names_cidr} are free"


def _space() -> str:
    free = shutil.disk_usage(layout.LOGS).free
    if free < _LOW_ON_SPACE:
        raise Failure(f"{layout.LOGS} is nearly full, and a sandbox that cannot be journalled is cut; free some space")
    return f"{free >> 20:,} MiB free"


def _unit(unit: str) -> str:
    states = systemctl("show", "--value", "--property=ActiveState,UnitFileState", unit).split()
    if set(states) != {"active", "enabled"}:
        raise Failure(f"{', '.join(states)}; {_PLAY}")
    return "active and enabled"


def _sandbox(paths: SandboxPaths) -> str:
    instance, (status,) = Instance(paths), statuses([paths])
    if status.state in (State.ABSENT, State.PROVISIONING):
        raise Failure(f"{status.state}; {_PLAY}")
    if undeclared := instance.backend.undeclared_devices(paths.name):
        raise Failure(f"undeclared devices: {', '.join(undeclared)}; {_PLAY}")
    if status.state is State.CUT:
        raise Failure(f"cut: {status.cause}")
    if status.state is State.QUARANTINED or status.orphan:
        raise _Weak(f"quarantined: {status.cause}" if status.cause else "an orphan: not in the inventory")
    return status.state
