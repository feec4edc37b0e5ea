"""`lab up`: everything from packages on this machine to a booted host, skipping what is already there."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import apt_mirror, daemon, images, keys, machine, npm_mirror, pip_mirror, vm_supplies, world
from .hosts import Host
from .layout import CHECKOUT, LAB
from .steps import LabError, locked
from .vm import VirtualMachine

_PACKAGES = LAB / "packages"


def up(host: Host, *, everything: bool = False) -> None:
    """Bring up the daemon, the world and `host`."""
    machine.prepare()
    keys.ensure()
    services = world.services(everything=everything)
    with ThreadPoolExecutor() as pool:
        host_image = pool.submit(images.build, "host")
        guest_image = pool.submit(images.build, "guest")
        daemon.start()
        _fill_mirrors(services, everything=everything)
        world.ensure(host_image.result(), services)
    if isinstance(host, VirtualMachine):
        disk = vm_supplies.prepare()
        add("stock-images")
        with locked(host.name):
            host.ensure(disk)
    else:
        with locked(host.name):
            host.ensure(host_image.result(), guest_image.result(), "/srv/lab")


def add(name: str) -> None:
    """Deploy a service that `up` leaves out, since no test of `make test` needs it."""
    folder = LAB / "world" / name
    if not (folder / "on-request").exists():
        raise LabError(f"{folder} is no service that is deployed on request")
    apt_mirror.fill(*world.lists([folder], "apt.list"))
    world.ensure(images.build("host"), [folder])


def _fill_mirrors(services: list[Path], *, everything: bool) -> None:
    folders = [_PACKAGES, *images.layers_of("host"), *images.layers_of("guest"), *services]
    apt = world.lists(folders, "apt.list")
    pip = [*CHECKOUT.glob("roles/*/files/requirements.txt"), *world.lists(services, "pip.list")]
    if everything:
        apt.append(_PACKAGES / "apt-all.list")
        pip.append(_PACKAGES / "pip-all.list")
        npm_mirror.fill(_PACKAGES / "npm-all.list")
    apt_mirror.fill(*apt)
    for requirements in pip:
        pip_mirror.fill(requirements)
