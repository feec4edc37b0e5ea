"""Debian's archive, reached through the mirror that this machine's apt uses, without editing its sources."""

import functools
from pathlib import Path

from .layout import CACHE, CODENAME
from .steps import LabError, locked, run

BACKPORTS = f"{CODENAME}-backports"
# Debian 12 has Incus in backports only.
INCUS_SUITE = BACKPORTS if CODENAME == "bookworm" else CODENAME

_HOME = CACHE / "apt"
_INDEX_FORMAT = "$(ORIGIN)|$(CODENAME)|$(REPO_URI)"


@functools.cache
def sources() -> dict[str, str]:
    """Return an apt source line for each suite of this release that the machine follows, and for backports."""
    with locked("apt-lists"):
        mirrors = _mirrors()
        if CODENAME not in mirrors:
            run("apt-get", "update")
            mirrors = _mirrors()
    if CODENAME not in mirrors:
        raise LabError(f"this machine's apt has no source for Debian {CODENAME}")
    mirrors.setdefault(BACKPORTS, mirrors[CODENAME])
    return {suite: f"deb {uri} {suite} main" for suite, uri in mirrors.items()}


def apt_get(*arguments: str | Path) -> str:
    """Run apt-get on the lab's own sources and package lists."""
    lines = sources().values()
    with locked("apt-lists"):
        return run("apt-get", *_updated_options(*lines), "--yes", "--no-install-recommends", *arguments)


def _mirrors() -> dict[str, str]:
    targets = run("apt-get", "indextargets", "--format", _INDEX_FORMAT, "Created-By: Packages")
    rows = (line.split("|") for line in targets.splitlines())
    return {suite: uri for origin, suite, uri in rows if origin == "Debian" and suite.startswith(CODENAME)}


@functools.cache
def _updated_options(*lines: str) -> list[str]:
    (_HOME / "lists/partial").mkdir(parents=True, exist_ok=True)
    (_HOME / "sources.list").write_text("\n".join(lines) + "\n")
    options = [
        f"-oDir::Etc::SourceList={_HOME}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={_HOME}/lists",
        f"-oDir::Cache={_HOME}",
        "-oAcquire::Retries=3",
        "-oDPkg::Lock::Timeout=600",
    ]
    run("apt-get", *options, "--error-on=any", "update")
    return options
