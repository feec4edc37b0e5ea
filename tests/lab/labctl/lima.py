"""What Lima sandboxes need in the lab: Lima itself as a release archive, and a guest image with its kernel."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import apt_mirror, images
from .container import Container
from .daemon import incus
from .layout import CHECKOUT, KEYS, LAB
from .steps import cached, digest, run

_PACKAGE = "lima-vm==2.0.3"
_LAYERS = [LAB / "images/common", LAB / "images/sandbox", LAB / "lima"]
# Only the drivers that find the root disk go into the initrd, and those of real hardware are not unpacked at all.
_LEAN = (
    '--setup-hook=mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"',
    '--setup-hook=echo MODULES=list > "$1/etc/initramfs-tools/conf.d/lab"',
    '--setup-hook=printf "%s\\n" virtio_pci virtio_blk ext4 > "$1/usr/share/initramfs-tools/modules.d/lab"',
    *(
        f"--dpkgopt=path-exclude=*/lib/modules/*/kernel/{folder}/*"
        for folder in ("sound", "drivers/gpu", "drivers/media", "drivers/net/ethernet", "drivers/net/wireless")
    ),
)


def offer(host: Container) -> None:
    """Show `host` the archive in /srv/lima/release and the image in /srv/lima/image, and serve it QEMU."""
    with ThreadPoolExecutor() as pool:
        folders = {"release": pool.submit(_release), "image": pool.submit(_image)}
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
    client, prefix = folder / "client", folder / "prefix"
    run(sys.executable, "-m", "venv", client)
    run(client / "bin/pip", "install", "--require-hashes", "--requirement", CHECKOUT / "requirements/conda.txt")
    run(client / "bin/python", LAB / "conda_unpack.py", _PACKAGE, prefix)
    run("tar", "--create", "--file", folder / "lima.tar", "--directory", prefix, "bin/limactl", "share/lima")
    shutil.rmtree(client)
    shutil.rmtree(prefix)


def _image() -> Path:
    packages = images.packages_of(_LAYERS)
    base = cached(
        "lima-root",
        digest(*packages, *_LEAN),
        "installing Debian for the Lima image",
        lambda folder: images.bootstrap(folder / "rootfs", packages, *_LEAN),
    )
    key = digest(base.name, *_LAYERS, KEYS / "ca.crt")
    return cached("lima-image", key, "packing the Lima image", lambda folder: _pack_image(folder, base / "rootfs"))


def _pack_image(folder: Path, base: Path) -> None:
    root = folder / "rootfs"
    images.customise(root, base, _LAYERS)
    shutil.copyfile(root / "vmlinuz", folder / "kernel")
    shutil.copyfile(root / "initrd.img", folder / "initrd")
    run("mkfs.ext4", "-q", "-d", root, folder / "disk.img", "1500M")
    shutil.rmtree(root)
