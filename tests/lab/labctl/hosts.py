"""Lab hosts: plain Debian for Ansible to work on."""

import os
import re
from pathlib import Path

from .container import Container
from .daemon import incus, is_up
from .layout import HOST_OFFSET, STATE, ipv4
from .steps import LabError, locked, progress


def selected(name: str = "") -> Container:
    """Return the host of that name, or else the one that LAB_HOST names."""
    name = name or os.environ.get("LAB_HOST") or "host1"
    match = re.fullmatch(r"host([1-9][0-9]?)", name)
    if not match:
        raise LabError(f"LAB_HOST must be one of host1 to host99, not {name!r}")
    return Container(name, HOST_OFFSET + int(match[1]))


def ensure(host: Container, host_image: Path, guest_image: Path) -> None:
    """Have `host` running, with the guest image at /srv/lab/image.tar."""
    with locked(host.name):
        host.ensure(host_image, guest_image, "/srv/lab")


def delete(host: Container) -> None:
    """Remove `host` and all that is nested in it."""
    with locked(host.name):
        if is_up():
            host.delete()
        _forget_connections(host)


def replace_with_copy(host: Container, source: Container) -> None:
    """Replace `host` with a copy of `source`, which takes a second where installing Airlock takes a minute."""
    if host == source:
        raise LabError(f"{host.name} cannot be a copy of itself: set LAB_HOST to another host")
    delete(host)
    with locked(host.name):
        host.copy_from(source)


def reboot(host: Container, *, hard: bool) -> None:
    """Shut `host` down cleanly, or kill all that runs in it, and boot it again."""
    with locked(host.name), progress(f"rebooting {host.name}"):
        incus("restart", "--force" if hard else "--timeout=180", host.name)
        _forget_connections(host)
        host.wait_for_boot()


def _forget_connections(host: Container) -> None:
    """Remove the sockets of Ansible's shared SSH connections, whose far end is gone."""
    for socket in STATE.glob(f"ssh-{ipv4(host.number)}-*"):
        socket.unlink(missing_ok=True)
