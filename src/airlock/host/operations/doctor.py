"""What `airlock doctor` looks at."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_network

from airlock.host import backends, files, layout
from airlock.host.backends.interface import Degraded, Power
from airlock.host.layout import SandboxPaths
from airlock.host.mounts import sources
from airlock.host.network import bpf_loader
from airlock.host.network.addresses import host_network, routed_networks
from airlock.host.operations import damage
from airlock.host.operations.instance import Instance
from airlock.host.operations.status import Status, statuses
from airlock.host.state.states import State
from airlock.host.state.store import Store, load_site
from airlock.library.backend import Failure, systemctl

_LOW_ON_SPACE = 256 * 1024 * 1024
_PLAY = "run site.yml"


@dataclass(frozen=True)
class Finding:
    verdict: str  # ok, warn or fail
    subject: str
    detail: str


def findings() -> list[Finding]:
    return [_find(subject, check) for subject, check in _checks()]


def _find(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except Degraded as degraded:
        return Finding("warn", subject, str(degraded))
    except (Failure, OSError) as failure:
        return Finding("fail", subject, str(failure))


def _checks() -> Iterator[tuple[str, Callable[[], str]]]:
    yield "tools", _tools
    records = filter(None, (files.unless_damaged(Store(paths).find_record) for paths in layout.sandboxes()))
    for backend in backends.in_use(record.guest.build.backend for record in records):
        yield from backend.health_checks().items()
    yield from {"cgroups": _cgroups, "address ranges": _ranges, "journal space": _space}.items()
    yield "host files", _host_files
    for unit in ("airlock-watchdog.service", "airlock.service"):
        yield unit, partial(_unit, unit)
    for paths in layout.sandboxes():
        yield f"sandbox {paths.name}", partial(_sandbox, paths)


def _tools() -> str:
    tools = ("nft", "dnsmasq", "ip", "sudo", "ssh-keygen")
    if missing := [tool for tool in tools if not shutil.which(tool, path=f"{os.defpath}:/usr/sbin")]:
        raise Failure(f"{', '.join(missing)} missing; {_PLAY}")
    return ", ".join(tools)


def _host_files() -> str:
    sources.guest_written()  # first, since no run repairs that one once it is lost
    for path, kind in damage.host_documents().items():
        files.check(path, kind)
    return "whole"


def _cgroups() -> str:
    if not bpf_loader.is_supported():
        raise Degraded("Guard has no address filter; that needs version 2, on a host that is no unprivileged container")
    return "version 2"


def _ranges() -> str:
    boundary, in_use = load_site().boundary, (*host_network().on_link, *routed_networks())
    for name, cidr in (("link_cidr", boundary.link_cidr), ("names_cidr", boundary.names_cidr)):
        for network in in_use:
            if ip_network(network).overlaps(ip_network(cidr)):
                raise Degraded(f"guests cannot reach what {network} shares with {cidr}; move guard_boundary.{name}")
    return f"{boundary.link_cidr} and {boundary.names_cidr} are free"


def _space() -> str:
    free = shutil.disk_usage(layout.LOGS).free
    if free < _LOW_ON_SPACE:
        raise Failure(f"{layout.LOGS} is nearly full, and a sandbox that cannot be journalled is cut; free some space")
    return f"{free >> 20:,} MiB free"


def _unit(unit: str) -> str:
    states = systemctl("show", "--value", "--property=ActiveState,UnitFileState", unit).split()
    if set(states) == {"activating", "enabled"}:
        raise Failure(f"still starting; ask again, or see `journalctl --unit {unit}`")
    if set(states) != {"active", "enabled"}:
        raise Failure(f"{', '.join(states)}; {_PLAY}")
    return "active and enabled"


def _sandbox(paths: SandboxPaths) -> str:
    instance, (status,) = Instance(paths), statuses([paths])
    if instance.damage():
        raise Failure(status.cause)
    if status.state in (State.ABSENT, State.PROVISIONING):
        raise Failure(f"{status.state}; {_PLAY}")
    if undeclared := instance.backend.undeclared_devices(paths.name):
        raise Failure(f"undeclared devices: {', '.join(undeclared)}; {_PLAY}")
    if status.state is State.CUT:
        raise Failure(f"cut: {status.cause}")
    _require_running(instance, status)
    if status.state is State.QUARANTINED or status.orphan:
        raise Degraded(f"quarantined: {status.cause}" if status.cause else "an orphan: not in the inventory")
    if status.cause:
        raise Degraded(status.cause)
    if status.credentials:
        raise Degraded("; ".join(f"credential {each}" for each in status.credentials))
    return status.state


def _require_running(instance: Instance, status: Status) -> None:
    name = instance.name
    if status.state is State.STOPPED and instance.store.record().should_run():
        raise Failure(
            "it should run and does not: it did not come back at boot, shut itself down, or has not finished starting;"
            f" `airlock start {name}` starts it or says why not, and after `airlock stop {name}` it may stay stopped"
        )
    if status.state is State.OPEN and status.power is Power.FROZEN:
        raise Failure(f"it should run and is frozen; `airlock start {name}` thaws it")
