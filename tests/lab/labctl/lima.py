"""What Lima sandboxes need in the lab: Lima itself as a release archive, and a guest image with its kernel."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import apt_mirror, bootable, conda
from .container import Container
from .daemon import incus
from .layout import LAB
from .steps import cached, digest, run

_PACKAGE = "lima-vm==2.0.3"
_LAYERS = [LAB / "images/common", LAB / "images/sandbox", LAB / "lima"]


def offer(host: Container) -> None:
    """Show `host` the archive in /srv/lima/release and the image in /srv/lima/image, and serve it QEMU."""
    with ThreadPoolExecutor() as pool:
        folders = {"release": pool.submit(_release), "image": pool.submit(bootable.build, "lima", _LAYERS, "1500M")}
        apt_mirror.fill(LAB / "packages/apt-lima.list")
    _favour(host)
    attached = incus("config", "device", "list", host.name).split()
    if "tun" not in attached:  # Incus shares the machine's own node, which only udev opens to users.
        incus("config", "device", "add", host.name, "tun", "unix-char", "path=/dev/net/tun", "mode=0666")
    for name, folder in folders.items():
        device = folder.result().name
        if device not in attached:
            for stale in (old for old in attached if old.startswith(f"lima-{name}-")):
                incus("config", "device", "remove", host.name, stale)
            source = (f"source={folder.result()}", f"path=/srv/lima/{name}", "readonly=true")
            incus("config", "device", "add", host.name, device, "disk", *source)


def _favour(host: Container) -> None:
    """An emulated VM needs a whole core to boot in time, whatever else the lab is running."""
    group = f"lxc.payload.{host.name}"
    for setting, weight in ((f"cpu/{group}/cpu.shares", 16384), (f"{group}/cpu.weight", 1600)):  # cgroup v1, and v2
        if (path := Path("/sys/fs/cgroup", setting)).exists():
            path.write_text(str(weight))


def _release() -> Path:
    return cached("lima-release", digest(_PACKAGE), "fetching Lima", _pack_release)


def _pack_release(folder: Path) -> None:
    prefix = folder / "prefix"
    conda.install(prefix, _PACKAGE, dependencies=False)
    run("tar", "--create", "--file", folder / "lima.tar", "--directory", prefix, "bin/limactl", "share/lima")
    shutil.rmtree(prefix)
