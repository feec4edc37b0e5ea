"""Debian's archive, reached through the mirror that this machine's apt uses, without editing its sources."""

import functools
from dataclasses import dataclass
from pathlib import Path

from .layout import CACHE, CODENAME
from .steps import LabError, locked, run

_INDEX_FORMAT = "$(ORIGIN)|$(CODENAME)|$(REPO_URI)"


@dataclass(frozen=True)
class Release:
    codename: str

    @property
    def backports(self) -> str:
        return f"{self.codename}-backports"

    @property
    def incus_suite(self) -> str:
        """Debian 12 has Incus in backports only."""
        return self.backports if self.codename == "bookworm" else self.codename

    def sources(self) -> dict[str, str]:
        """Return an apt source line for each kind of suite that the machine follows, and for backports."""
        mirrors = {suite.replace(CODENAME, self.codename): uri for suite, uri in _own_mirrors().items()}
        mirrors.setdefault(self.backports, mirrors[self.codename])
        return {suite: f"deb {uri} {suite} main" for suite, uri in mirrors.items()}

    def apt_get(self, *arguments: str | Path) -> str:
        """Run apt-get on the lab's own sources and package lists."""
        lines = self.sources().values()
        with locked("apt-lists"):
            options = _updated_options(CACHE / "apt" / self.codename, *lines)
            return run("apt-get", *options, "--yes", "--no-install-recommends", *arguments)


OWN = Release(CODENAME)  # The lab's containers run the machine's release, so what it downloads for itself suits them.
TRIXIE = Release("trixie")  # Its virtual machines run the one that the manual recommends.


@functools.cache
def _own_mirrors() -> dict[str, str]:
    with locked("apt-lists"):
        mirrors = _mirrors()
        if CODENAME not in mirrors:
            run("apt-get", "update")
            mirrors = _mirrors()
    if CODENAME not in mirrors:
        raise LabError(f"this machine's apt has no source for Debian {CODENAME}")
    return mirrors


def _mirrors() -> dict[str, str]:
    targets = run("apt-get", "indextargets", "--format", _INDEX_FORMAT, "Created-By: Packages")
    rows = (line.split("|") for line in targets.splitlines())
    return {suite: uri for origin, suite, uri in rows if origin == "Debian" and suite.startswith(CODENAME)}


@functools.cache
def _updated_options(home: Path, *lines: str) -> list[str]:
    (home / "lists/partial").mkdir(parents=True, exist_ok=True)
    (home / "sources.list").write_text("\n".join(lines) + "\n")
    options = [
        f"-oDir::Etc::SourceList={home}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={home}/lists",
        f"-oDir::Cache={home}",
        "-oAcquire::Retries=3",
        "-oDPkg::Lock::Timeout=600",
    ]
    run("apt-get", *options, "--error-on=any", "update")
    return options
