"""Lab hosts: plain Debian for Ansible to work on, in a container or a virtual machine."""

import os
import re

from .container import Container
from .daemon import is_up
from .layout import HOST_OFFSET, STATE, VM_OFFSET, ipv4
from .steps import LabError, locked, progress
from .vm import VirtualMachine

Host = Container | VirtualMachine


def selected(name: str = "") -> Host:
    """Return the host of that name, or else the one that LAB_HOST names."""
    name = name or os.environ.get("LAB_HOST") or "host1"
    if match := re.fullmatch(r"host([1-9][0-9]?)", name):
        return Container(name, HOST_OFFSET + int(match[1]))
    if match := re.fullmatch(r"vm([1-9])", name):
        return VirtualMachine(name, VM_OFFSET + int(match[1]))
    raise LabError(f"LAB_HOST must be one of host1 to host99, or of vm1 to vm9, not {name!r}")


def delete(host: Host) -> None:
    """Remove `host` and all that is nested in it."""
    with locked(host.name):
        if is_up():
            host.delete()
        _forget_connections(host)


def replace_with_copy(host: Host, source: Host) -> None:
    """Replace `host` with a copy of `source`, which takes a second where installing Airlock takes a minute."""
    if host == source or type(host) is not type(source):
        raise LabError(f"{host.name} cannot be a copy of {source.name}: set LAB_HOST to another host of that kind")
    delete(host)
    with locked(host.name):
        host.copy_from(source)


def reboot(host: Host, *, hard: bool) -> None:
    """Shut `host` down cleanly, or kill all that runs in it, and boot it again."""
    with locked(host.name), progress(f"rebooting {host.name}"):
        host.reboot(hard=hard)
        _forget_connections(host)


def _forget_connections(host: Host) -> None:
    """Remove the sockets of Ansible's shared SSH connections, whose far end is gone. A virtual machine ends its own."""
    for socket in STATE.glob(f"ssh-{ipv4(host.number)}-*") if isinstance(host, Container) else ():
        socket.unlink(missing_ok=True)
