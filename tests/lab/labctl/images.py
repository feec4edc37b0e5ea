"""The two root images: `host`, for lab hosts and the world, and `guest`, which hosts know as lab/debian."""

import platform
import shutil
from pathlib import Path

from .debian import OWN, Release
from .layout import CODENAME, KEYS, LAB
from .steps import cached, digest, read_list, run

_IMAGES = LAB / "images"
_LAYERS = {"host": ("common", "host"), "guest": ("common", "sandbox", "guest")}


def build(name: str) -> Path:
    """Return a folder that holds image.tar, a unified Incus image."""
    layers = layers_of(name)
    packages = packages_of(layers)
    base = cached(
        f"{name}-root",
        digest(*packages),
        f"installing Debian for the {name} image",
        lambda folder: bootstrap(folder / "rootfs", packages),
    )
    return cached(
        f"{name}-image",
        digest(base.name, *layers, KEYS / "ca.crt"),
        f"packing the {name} image",
        lambda folder: _pack(folder, base / "rootfs", layers),
    )


def layers_of(name: str) -> list[Path]:
    """Return the folders that make up an image."""
    return [_IMAGES / layer for layer in _LAYERS[name]]


def packages_of(layers: list[Path]) -> list[str]:
    """Return the Debian packages that these layers list."""
    return read_list(*(file for layer in layers for file in layer.glob("apt.list")))


def bootstrap(root: Path, packages: list[str], *options: str, release: Release = OWN) -> None:
    """Install Debian with `packages` in the folder `root`. `options` are mmdebstrap's."""
    run(
        *("unshare", "--mount"),  # If it is killed, its mounts of /dev and /sys must not stay in the cache.
        "mmdebstrap",
        "--variant=apt",
        f"--include={','.join(packages)}",
        '--aptopt=Acquire::Retries "3"',
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")),
        *options,
        release.codename,
        root,
        *(line for suite, line in release.sources().items() if suite != release.backports),
    )


def customise(root: Path, base: Path, layers: list[Path]) -> None:
    """Copy `base` to `root`, and run each layer's setup script in it."""
    run("cp", "--archive", base, root)
    run("cp", "--archive", KEYS, root / "keys")
    for layer in layers:
        run("chroot", root, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-eu", stdin=(layer / "setup").read_bytes())
    shutil.rmtree(root / "keys")


def _pack(folder: Path, base: Path, layers: list[Path]) -> None:
    root = folder / "rootfs"
    customise(root, base, layers)
    (folder / "metadata.yaml").write_text(
        f"architecture: {platform.machine()}\ncreation_date: {int(base.parent.stat().st_mtime)}\n"
        f"properties: {{os: Debian, release: {CODENAME}}}\n"
    )
    run("tar", "--create", "--numeric-owner", "--file=image.tar", "metadata.yaml", "rootfs", cwd=folder)
    shutil.rmtree(root)
