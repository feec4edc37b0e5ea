"""Fills the stand-in for Incus's remote `images:`, a simplestreams tree that offers debian/13."""

import hashlib
import json
import shutil
from pathlib import Path

from . import images
from .debian import TRIXIE
from .layout import KEYS, LAB, MIRROR
from .steps import cached, digest, locked, run

_TREE = MIRROR / "stock-images"
LAYERS = [LAB / "images/stock"]
_VARIANTS = {"default": LAYERS, "dev": [*LAYERS, LAB / "images/stock-dev"]}
_NETWORK = LAB / "images/guest"  # Only its setup, which is that of stock images.
_METADATA = """\
architecture: amd64
creation_date: 1767225600
properties: {architecture: amd64, description: Debian trixie amd64, os: debian, release: trixie, variant: default}
templates:
  /etc/hostname: {when: [create, copy], template: hostname.tpl}
  /etc/hosts: {when: [create, copy], template: hosts.tpl}
"""
_TEMPLATES = {
    "hostname.tpl": "{{ container.name }}\n",
    "hosts.tpl": "127.0.1.1\t{{ container.name }}\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n",
}
# For each kind of root disk, the key under which the metadata gives the image's fingerprint.
_FINGERPRINTS = {"squashfs": "combined_squashfs_sha256", "disk-kvm.img": "combined_disk-kvm-img_sha256"}


def fill(variant: str = "default") -> None:
    """Serve a container image."""
    layers = _VARIANTS[variant]
    packages = images.packages_of(layers)
    name = layers[-1].name
    base = cached(
        f"{name}-root",
        digest(*packages),
        f"installing Debian for the {name} image",
        lambda folder: images.bootstrap(folder / "rootfs", packages, release=TRIXIE),
    )

    def pack(folder: Path) -> None:
        root = folder / "rootfs"
        images.customise(root, base / "rootfs", [*layers, _NETWORK])
        run("mksquashfs", root, folder / "squashfs", "-quiet", "-no-progress", "-comp", "lz4")  # xz is slow to emulate
        shutil.rmtree(root)

    key = digest(base.name, *layers, _NETWORK, KEYS / "ca.crt")
    publish(cached(f"{name}-image", key, f"packing the {name} image", pack) / "squashfs", variant)


def publish(disk: Path, variant: str = "default") -> None:
    """Add a root disk to the tree. The file's name is its kind."""
    with locked("stock-images"):
        served = _TREE / variant / disk.name
        if served.exists() and served.samefile(disk):
            return
        served.parent.mkdir(parents=True, exist_ok=True)
        served.unlink(missing_ok=True)
        served.hardlink_to(disk)
        _index(_metadata())


def _metadata() -> Path:
    def pack(folder: Path) -> None:
        (folder / "templates").mkdir()
        (folder / "metadata.yaml").write_text(_METADATA)
        for name, text in _TEMPLATES.items():
            (folder / "templates" / name).write_text(text)
        run("tar", "--create", "--xz", "--file=incus.tar.xz", "metadata.yaml", "templates", cwd=folder)

    built = cached("stock-metadata", digest(_METADATA, *_TEMPLATES.values()), "packing the image's metadata", pack)
    return Path(shutil.copy(built / "incus.tar.xz", _TREE))


def _index(metadata: Path) -> None:
    served = [variant for variant in _VARIANTS if (_TREE / variant).exists()]
    products = {f"debian:trixie:amd64:{variant}": _product(variant, metadata) for variant in served}
    stream = {"datatype": "image-downloads", "format": "products:1.0"}
    index = {"images": stream | {"path": "streams/v1/images.json", "products": list(products)}}
    (_TREE / "streams/v1").mkdir(parents=True, exist_ok=True)
    (_TREE / "streams/v1/images.json").write_text(json.dumps(stream | {"content_id": "images", "products": products}))
    (_TREE / "streams/v1/index.json").write_text(json.dumps({"format": "index:1.0", "index": index}))


def _product(variant: str, metadata: Path) -> dict[str, object]:
    disks = list((_TREE / variant).iterdir())
    items = {file.name: _item(file) for file in (metadata, *disks)}
    items[metadata.name] |= {_FINGERPRINTS[disk.name]: _sha256(metadata, disk) for disk in disks}
    aliases = f"debian/13/{variant}" + (",debian/13" if variant == "default" else "")
    names = {"os": "Debian", "release": "trixie", "release_title": "trixie", "variant": variant, "arch": "amd64"}
    return {**names, "aliases": aliases, "versions": {"20260101_00:00": {"items": items}}}


def _item(file: Path) -> dict[str, object]:
    path = str(file.relative_to(_TREE))
    return {"ftype": file.name, "path": path, "size": file.stat().st_size, "sha256": _sha256(file)}


def _sha256(*files: Path) -> str:
    state = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            hashlib.file_digest(content, lambda: state)
    return state.hexdigest()
