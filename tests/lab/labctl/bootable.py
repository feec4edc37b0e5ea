"""Disks for QEMU: a root file system, with the kernel and the initrd beside it."""

import shutil
from pathlib import Path

from . import images
from .debian import OWN, Release
from .layout import KEYS
from .steps import cached, digest, run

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


def build(name: str, layers: list[Path], size: str, release: Release = OWN) -> Path:
    """Return a folder that holds disk.img, kernel and initrd."""
    packages = images.packages_of(layers)
    base = cached(
        f"{name}-root",
        digest(release.codename, *packages, *_LEAN),
        f"installing Debian for the {name} image",
        lambda folder: images.bootstrap(folder / "rootfs", packages, *_LEAN, release=release),
    )

    def pack(folder: Path) -> None:
        root = folder / "rootfs"
        images.customise(root, base / "rootfs", layers)
        shutil.copyfile(root / "vmlinuz", folder / "kernel")
        shutil.copyfile(root / "initrd.img", folder / "initrd")
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, folder / "disk.img", size)
        shutil.rmtree(root)

    key = digest(base.name, size, *layers, KEYS / "ca.crt")
    return cached(f"{name}-image", key, f"packing the {name} image", pack)
