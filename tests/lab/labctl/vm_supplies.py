"""What the lab's virtual machines need: QEMU, their disk, and a world that serves Debian 13."""

import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import apt_mirror, bootable, conda, debian, machine, npm_mirror, pip_mirror, stock_images
from .layout import CHECKOUT, LAB
from .steps import LabError, cached, digest, read_list, run

_LAYERS = [LAB / "images/common", LAB / "images/host", LAB / "vm/image"]
_PYTHON = ("python=3.13", "pip")  # Debian 13's version, so that the same wheels suit both.


def prepare() -> Path:
    """Return the folder of their disk image."""
    if platform.machine() != "x86_64":
        raise LabError("the lab's virtual machines need an x86-64 machine")
    machine.install(read_list(LAB / "packages/vm.list"), "--target-release", debian.OWN.incus_suite)
    with ThreadPoolExecutor() as pool:
        image = pool.submit(bootable.build, "vm", _LAYERS, "30G", debian.TRIXIE)
        stock = pool.submit(stock_images.fill)
        apt_mirror.fill(LAB / "packages/apt.list", LAB / "vm/served.list", release=debian.TRIXIE)
        npm_mirror.fill(LAB / "packages/npm-all.list")
        for requirements in (
            CHECKOUT / "requirements/controller.txt",
            *CHECKOUT.glob("roles/*/files/requirements.txt"),
        ):
            pip_mirror.fill(requirements, other_python() / "bin/python3")
        stock.result()
        return image.result()


def other_python() -> Path:
    """Return the prefix of a Python that is not the system's, such as users keep in their homes."""
    return cached("python", digest(*_PYTHON), "fetching Python", _install_python)


def _install_python(folder: Path) -> None:
    conda.install(folder, *_PYTHON)
    # Once, here, and not at each start under emulation.
    compile_all = ("-m", "compileall", "-qf", "--invalidation-mode=unchecked-hash")
    run(folder / "bin/python3", *compile_all, folder / "lib/python3.13")
