"""The virtual machine of the stand-in for images:debian/13: a UEFI disk, put together with no loop device.

It is partitioned as the stock one is, but boots with systemd-boot and not with shim and GRUB.
"""

from pathlib import Path

from . import bootable, machine, stock_images
from .debian import TRIXIE
from .layout import LAB
from .steps import cached, digest, locked, run

_LAYERS = [*stock_images.LAYERS, LAB / "images/stock-vm"]
_TOOLS = ["fdisk", "mtools", "systemd-boot-efi"]
_LOADER = "/usr/lib/systemd/boot/efi/systemd-bootx64.efi"
_BOOT_MIB, _ROOT_MIB = 32, 900
# From `quiet` on, for the emulator's sake.
_ENTRY = """\
linux /kernel
initrd /initrd
options root=/dev/sda2 rootfstype=ext4 rw console=ttyS0
options quiet mitigations=off cryptomgr.notests norandmaps init_on_alloc=0
"""


def fill() -> None:
    """Serve the image."""
    with locked("machine"):
        machine.install(_TOOLS)
    parts = bootable.build("stock-vm", _LAYERS, f"{_ROOT_MIB}M", TRIXIE)
    key = digest(parts.name, Path(__file__))
    built = cached("stock-vm-disk", key, "partitioning the stock-vm image", lambda folder: _pack(folder, parts))
    stock_images.publish(built / "disk-kvm.img")


def _pack(folder: Path, parts: Path) -> None:
    disk, entry = folder / "disk.raw", folder / "debian.conf"
    run("truncate", f"--size={1 + _BOOT_MIB + _ROOT_MIB + 1}M", disk)  # The table is at either end.
    run("sfdisk", disk, stdin=f"label: gpt\n1MiB,{_BOOT_MIB}MiB,uefi\n,{_ROOT_MIB}MiB,linux\n".encode())

    entry.write_text(_ENTRY)
    boot = ("-i", f"{disk}@@1M")
    run("mformat", *boot, "-T", str(_BOOT_MIB * 2048), "::")
    run("mmd", *boot, "::EFI", "::EFI/BOOT", "::loader", "::loader/entries")
    run("mcopy", *boot, _LOADER, "::EFI/BOOT/BOOTX64.EFI")
    run("mcopy", *boot, entry, "::loader/entries")
    run("mcopy", *boot, parts / "kernel", parts / "initrd", "::")

    run("dd", f"if={parts}/disk.img", f"of={disk}", "bs=1M", f"seek={1 + _BOOT_MIB}", "conv=notrunc,sparse")
    run("qemu-img", "convert", "-c", "-O", "qcow2", "-o", "compression_type=zstd", disk, folder / "disk-kvm.img")
    disk.unlink()
    entry.unlink()
