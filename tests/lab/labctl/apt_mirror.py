"""Fills apt.lab.test. It only ever grows, so checkouts with different lists can share it."""

import shutil
from pathlib import Path

from .debian import OWN, Release
from .layout import CACHE, KEYS, LAB, MIRROR
from .steps import cached, digest, read_list, run

_ARCHIVE = MIRROR / "apt/debian"
_DOWNLOADS = CACHE / "debs"


def fill(*lists: Path, release: Release = OWN) -> None:
    """Serve Incus and the packages that `lists` name, with their dependencies."""
    packages = read_list(*lists)
    incus = read_list(LAB / "packages/incus.list")

    def build(_: Path) -> None:
        _download(release, *packages)
        _download(release, "--target-release", release.incus_suite, *incus)
        _publish(release)

    cached("apt", digest(release.codename, *packages, *incus), f"filling apt.lab.test for {release.codename}", build)


def _download(release: Release, *arguments: str) -> None:
    folder = _DOWNLOADS / release.codename
    (folder / "partial").mkdir(parents=True, exist_ok=True)
    nothing_installed = "-oDir::State::status=/dev/null"
    release.apt_get(nothing_installed, f"-oDir::Cache::Archives={folder}", "--download-only", "install", *arguments)


def _publish(release: Release) -> None:
    for suite in (release.codename, release.backports):
        (_ARCHIVE / "pool" / suite).mkdir(parents=True, exist_ok=True)
    for package in (_DOWNLOADS / release.codename).glob("*.deb"):
        suite = release.backports if "~bpo" in package.name else release.codename
        pooled = _ARCHIVE / "pool" / suite / package.name.replace("%3a", "-")
        if not pooled.exists():
            pooled.hardlink_to(package)
    _index(release.codename, Origin="Debian")
    _index(release.backports, Origin="Debian Backports", NotAutomatic="yes", ButAutomaticUpgrades="yes")


def _index(suite: str, **fields: str) -> None:
    architecture = run("dpkg", "--print-architecture").strip()
    staged = _ARCHIVE / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    index = staged / f"main/binary-{architecture}/Packages"
    index.parent.mkdir(parents=True)
    index.write_text(run("apt-ftparchive", "--db", CACHE / "debs.db", "packages", f"pool/{suite}", cwd=_ARCHIVE))

    fields |= {"Label": fields["Origin"], "Suite": suite, "Codename": suite}
    fields |= {"Components": "main", "Architectures": architecture}
    options = (f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in fields.items())
    release = run("apt-ftparchive", *options, "release", staged)
    (staged / "InRelease").write_text(run("gpg", "--homedir", KEYS / "gnupg", "--clearsign", stdin=release.encode()))
    run("gpgconf", "--homedir", KEYS / "gnupg", "--kill", "gpg-agent")

    published = _ARCHIVE / "dists" / suite
    published.parent.mkdir(exist_ok=True)
    shutil.rmtree(published, ignore_errors=True)
    staged.rename(published)
