"""Fills npm.lab.test: a document for each package, and its tarballs. It only ever grows."""

import json
import platform
import shutil
import tarfile
from pathlib import Path
from typing import Any

from . import machine
from .layout import MIRROR
from .steps import cached, digest, read_list, run

_REGISTRY = MIRROR / "npm"
_PLATFORM = {"os": "linux", "cpu": {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine()), "libc": "glibc"}


def fill(package_list: Path) -> None:
    """Serve the packages in a list file, with what they need on this platform."""
    wanted = read_list(package_list)

    def build(folder: Path) -> None:
        if not shutil.which("npm"):
            machine.install(["npm"])
        (folder / "package.json").write_text("{}")
        run("npm", "install", "--package-lock-only", "--ignore-scripts", "--no-audit", *wanted, cwd=folder)
        for packed in json.loads(run("npm", "pack", "--json", *_resolved(folder / "package-lock.json"), cwd=folder)):
            _publish(folder / packed["filename"], packed["integrity"])

    cached("npm", digest(*wanted), f"filling npm.lab.test from {package_list.name}", build)


def _resolved(lock: Path) -> set[str]:
    return {
        f"{entry.get('name', place.rpartition('node_modules/')[2])}@{entry['version']}"
        for place, entry in json.loads(lock.read_text())["packages"].items()
        if place and not entry.get("inBundle") and _runs_here(entry)
    }


def _runs_here(entry: dict[str, Any]) -> bool:
    return all(ours in entry.get(field, [ours]) for field, ours in _PLATFORM.items())


def _publish(tarball: Path, integrity: str) -> None:
    manifest = _manifest(tarball)
    name, version = manifest["name"], manifest["version"]
    path = f"{name}/-/{tarball.name}"
    (_REGISTRY / path).parent.mkdir(parents=True, exist_ok=True)
    tarball.replace(_REGISTRY / path)

    index = _REGISTRY / name / "index.json"
    document = json.loads(index.read_text()) if index.exists() else {"name": name, "dist-tags": {}, "versions": {}}
    manifest["dist"] = {"tarball": f"https://npm.lab.test/{path}", "integrity": integrity}
    document["versions"][version] = manifest
    document.setdefault("time", {})[version] = "2020-01-01T00:00:00.000Z"  # Yarn refuses what may be too new.
    (_REGISTRY / name / version).write_text(json.dumps(manifest))
    if "-" not in version:  # Some packages publish a prerelease for each platform.
        document["dist-tags"]["latest"] = version
    index.write_text(json.dumps(document))


def _manifest(tarball: Path) -> dict[str, Any]:
    with tarfile.open(tarball) as archive:
        member = next(member for member in archive if Path(member.name).parts[1:] == ("package.json",))
        file = archive.extractfile(member)
        assert file
        return dict(json.load(file))
