"""The virtual machine of the stand-in for images:debian/13: a UEFI disk, put together with no loop device.

It is partitioned as the stock one is, but boots with systemd-boot and not with shim and GRUB. Unlike the stock one
it also boots from a BIOS, which is all that an emulated host can give it: see tests/host/test_virtual_machine.py.
"""

from pathlib import Path

from . import bootable, machine, stock_images
from .debian import TRIXIE
from .layout import LAB
from .steps import cached, digest, locked, run

_LAYERS = [*stock_images.LAYERS, LAB / "images/stock-vm"]
_TOOLS = ["fdisk", "mtools", "syslinux", "syslinux-common", "systemd-boot-efi"]
_LOADER = "/usr/lib/systemd/boot/efi/systemd-bootx64.efi"
_BOOT_SECTOR = "/usr/lib/syslinux/mbr/gptmbr.bin"
_BOOT_MIB, _ROOT_MIB = 32, 900
_TABLE = f"""\
label: gpt
start=1MiB, size={_BOOT_MIB}MiB, type=uefi, attrs=LegacyBIOSBootable
size={_ROOT_MIB}MiB, type=linux
"""
_OPTIONS = "root=/dev/sda2 rootfstype=ext4 rw console=ttyS0"
_OPTIONS += " quiet mitigations=off cryptomgr.notests norandmaps init_on_alloc=0"  # for the emulator's sake
_MENUS = {
    "loader/entries/debian.conf": f"linux /kernel\ninitrd /initrd\noptions {_OPTIONS}\n",
    "syslinux.cfg": f"DEFAULT debian\nLABEL debian\nLINUX /kernel\nINITRD /initrd\nAPPEND {_OPTIONS}\n",
}


def fill() -> None:
    """Serve the image."""
    with locked("machine"):
        machine.install(_TOOLS)
    parts = bootable.build("stock-vm", _LAYERS, f"{_ROOT_MIB}M", TRIXIE)
    key = digest(parts.name, Path(__file__))
    built = cached("stock-vm-disk", key, "partitioning the stock-vm image", lambda folder: _pack(folder, parts))
    stock_images.publish(built / "disk-kvm.img")


def _pack(folder: Path, parts: Path) -> None:
    disk = folder / "disk.raw"
    run("truncate", f"--size={1 + _BOOT_MIB + _ROOT_MIB + 1}M", disk)  # The table is at either end.
    run("sfdisk", disk, stdin=_TABLE.encode())

    boot = ("-i", f"{disk}@@1M")
    run("mformat", *boot, "-T", str(_BOOT_MIB * 2048), "::")
    run("mmd", *boot, "::EFI", "::EFI/BOOT", "::loader", "::loader/entries")
    run("mcopy", *boot, _LOADER, "::EFI/BOOT/BOOTX64.EFI")
    run("mcopy", *boot, parts / "kernel", parts / "initrd", "::")
    for path, text in _MENUS.items():
        run("mcopy", *boot, "-", f"::{path}", stdin=text.encode())
    run("syslinux", "--offset", str(1 << 20), "--install", disk)
    run("dd", f"if={_BOOT_SECTOR}", f"of={disk}", "conv=notrunc")

    run("dd", f"if={parts}/disk.img", f"of={disk}", "bs=1M", f"seek={1 + _BOOT_MIB}", "conv=notrunc,sparse")
    run("qemu-img", "convert", "-c", "-O", "qcow2", "-o", "compression_type=zstd", disk, folder / "disk-kvm.img")
    disk.unlink()
