"""The images that the lima role made known, and copying disks."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from airlock.host import files
from airlock.library.backend import Failure, call

CATALOG = Path("/etc/airlock/lima-images.json")
_PIN = "@sha256:"


@dataclass(frozen=True)
class Image:
    file: str
    kernel: str
    initrd: str
    cmdline: str

    @classmethod
    def named(cls, alias: str) -> Image:
        for entry in json.loads(CATALOG.read_text()) if CATALOG.exists() else ():
            if entry["alias"] == alias:
                return cls(*(entry.get(key) or "" for key in ("file", "kernel", "initrd", "cmdline")))
        raise Failure(f"this host has no Lima image {alias}; add it to lima_images and run site.yml")


def pinned(alias: str) -> tuple[str, str]:
    """Its SHA-256, and a reference to exactly that image."""
    image = Image.named(alias)
    digest = _digest(image)
    return digest, f"{alias}{_PIN}{digest}"


def install(reference: str, folder: Path, size: int) -> None:
    """Fill `folder` under the names that Lima expects. It holds copies, so the image may change afterwards."""
    alias, _, digest = reference.partition(_PIN)
    image = Image.named(alias)
    sources = {"basedisk": image.file, "kernel": image.kernel, "initrd": image.initrd}
    copies = {name: str(folder / name) if source else "" for name, source in sources.items()}
    for name in filter(sources.get, sources):
        copy(Path(sources[name]), folder / name)
    if digest and digest != _digest(Image(copies["basedisk"], copies["kernel"], copies["initrd"], image.cmdline)):
        raise Failure(f"the image {alias} changed after it was checked; run site.yml again")
    if image.cmdline:
        (folder / "kernel.cmdline").write_text(image.cmdline)
        (folder / "kernel.cmdline").chmod(0o644)
    base = json.loads(call("qemu-img", "info", "--output=json", copies["basedisk"]))
    if base["virtual-size"] > size:
        raise Failure(f"diskSize is below the {base['virtual-size'] >> 20} MiB of the image {alias}; raise it")
    overlay = ("-f", "qcow2", "-F", base["format"], "-b", "basedisk")
    call("qemu-img", "create", *overlay, str(folder / "diffdisk"), str(size))


def copy(source: Path, target: Path) -> None:
    """Whole or not at all. It takes no time or space on a filesystem that shares blocks."""
    draft = target.with_name(f".{target.name}")
    try:
        call("cp", "--reflink=auto", "--", str(source), str(draft), timeout=None)
        draft.chmod(0o644)
        files.flush(draft)
        draft.replace(target)
        files.flush(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def _digest(image: Image) -> str:
    """The disk's own, unless a kernel comes with it, which a signature must then cover too."""
    digests = []
    for path in filter(None, (image.file, image.kernel, image.initrd)):
        with Path(path).open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    lines = "".join(f"{line}\n" for line in (*digests, image.cmdline))
    return hashlib.sha256(lines.encode()).hexdigest() if image.kernel else digests[0]
