"""A Machine as Incus configuration, and how an instance differs from it. No I/O."""

from collections.abc import Mapping
from typing import Any

from airlock.host.backends.interface import GUEST_ID, Disk, Drift, Machine
from airlock.library.backend import GUEST_MAC, POOL

MANAGED = "user.airlock.managed"
HASH = "user.airlock.policy-hash"
SIZE_IS_SET = "user.airlock.disk-size-is-set"

# A new btrfs subvolume would lie outside the guest's quota. These are the ioctls that make one, by type and number.
# They fail with ENOTTY, as on any other file system, so programs make a folder. Incus adds this to its own list.
NO_SUBVOLUMES = "".join(f"ioctl errno 25 [1,{0x9400 + each},SCMP_CMP_MASKED_EQ,65535]\n" for each in (1, 14, 23, 24))

_MOUNT = "airlock-mount-"
_OWN_TO_INCUS = ("volatile.", "image.")
_FILTER = "security.syscalls.deny"  # applies from the next start, and no guest is interrupted for it
_LIVE = ("limits.", "user.", "boot.", "cluster.", "devices.root.size")

Instance = Mapping[str, Any]


def definition(machine: Machine) -> dict[str, Any]:
    """No profile is inherited, so this is all that the instance has."""
    mounts = {f"{_MOUNT}{index}": _disk(disk, machine.virtual) for index, disk in enumerate(machine.disks or ())}
    root = {"type": "disk", "path": "/", "pool": POOL} | ({"size": str(machine.disk)} if machine.disk else {})
    return {"profiles": [], "config": _config(machine), "devices": {"root": root, "eth0": _nic(machine), **mounts}}


def redefined(instance: Instance, machine: Machine) -> dict[str, Any]:
    return with_definition(instance, definition(machine))


def shelved(instance: Instance, more: Mapping[str, str]) -> dict[str, Any]:
    """The definition of a prepared image or a spare: no policy, no network, and no device but its disk."""
    own = {key: value for key, value in instance["config"].items() if not key.startswith(_OWN_TO_INCUS)}
    settings = {key: value for key, value in own.items() if key != HASH and not key.startswith("raw.")}
    return {"profiles": [], "config": settings | dict(more), "devices": {"root": instance["devices"]["root"]}}


def with_definition(instance: Instance, wanted: Instance) -> dict[str, Any]:
    kept = {key: value for key, value in instance["config"].items() if key.startswith(_OWN_TO_INCUS)}
    return {**wanted, "architecture": instance["architecture"], "config": kept | wanted["config"]}


def drift(instance: Instance, machine: Machine) -> list[Drift]:
    actual, wanted = _settings(instance), _settings(definition(machine))
    return [
        Drift(key, _shown(actual.get(key)), _shown(wanted.get(key)), needs_restart=not _is_live(key, machine))
        for key in sorted(actual.keys() | wanted.keys())
        if actual.get(key) != wanted.get(key) and not (machine.disks is None and key.startswith(f"devices.{_MOUNT}"))
    ]


def undeclared_devices(instance: Instance) -> list[str]:
    return [
        name for name in instance["expanded_devices"] if name not in ("root", "eth0") and not name.startswith(_MOUNT)
    ]


def _config(machine: Machine) -> dict[str, str]:
    config = {
        MANAGED: "true",
        HASH: machine.policy_hash,
        "boot.autostart": "false",
        "cluster.evacuate": "stop",
        "security.guestapi": "false",
        "limits.cpu": str(machine.cpus),
        "limits.memory": str(machine.memory),
    }
    if machine.disk and machine.disk_is_set:
        config[SIZE_IS_SET] = "true"
    if machine.uid is not None:
        config["raw.idmap"] = f"uid {machine.uid} {GUEST_ID}\ngid {machine.gid} {GUEST_ID}"
    if machine.virtual:
        # Alpine's images do not boot with it, and it protects the host from nothing.
        return config | {"security.secureboot": "false"}
    if machine.disk:
        config[_FILTER] = NO_SUBVOLUMES
    return config | {
        "limits.memory.swap": "false",
        "limits.processes": str(machine.processes),
        "security.idmap.isolated": "true",
        "security.nesting": str(machine.nesting).lower(),
    }


def _nic(machine: Machine) -> dict[str, str]:
    nic = {"type": "nic", "parent": machine.wire, "hwaddr": GUEST_MAC}
    return nic | ({"nictype": "macvlan"} if machine.virtual else {"nictype": "physical", "name": "eth0"})


def _disk(disk: Disk, virtual: bool) -> dict[str, str]:
    device = {"type": "disk", "source": disk.source, "path": disk.guest_path}
    if virtual:
        # The default falls back to 9p, which maps no ids.
        device["io.bus"] = "virtiofs"
    # Incus takes only one of the two. A recursive mount was made read-only where it was staged.
    return device | ({"recursive": "true"} if disk.recursive else {"readonly": str(disk.read_only).lower()})


def _settings(instance: Instance) -> dict[str, str]:
    settings = {key: value for key, value in instance["config"].items() if not key.startswith(_OWN_TO_INCUS)}
    for name, device in instance["devices"].items():
        settings |= {f"devices.{name}.{key}": value for key, value in device.items()}
    return settings | {"profiles": ", ".join(instance["profiles"])}


def _shown(value: str | None) -> str | None:
    return "no new subvolumes" if value == NO_SUBVOLUMES else value


def _is_live(key: str, machine: Machine) -> bool:
    return key.startswith("user." if machine.virtual else _LIVE) or key == _FILTER
