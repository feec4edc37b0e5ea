"""Installs what the lab needs on this machine, starting no service."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import debian
from .layout import CODENAME, LAB, RELEASE
from .steps import LabError, locked, progress, read_list

_SUPPORTED = ("bookworm", "trixie")
_SERVICE_POLICY = Path("/usr/sbin/policy-rc.d")
_START_NOTHING = b"#!/bin/sh\n# Here only while Airlock's lab installs packages.\nexit 101\n"


def prepare(*more: str) -> None:
    """Install the tools in machine.list and in `more` lists, and Incus."""
    if CODENAME not in _SUPPORTED:
        raise LabError(f"the lab runs on Debian 12 or 13, and this is {RELEASE['PRETTY_NAME']}")
    with locked("machine"):
        install(read_list(*(LAB / "packages" / name for name in ("machine.list", *more))))
        install(read_list(LAB / "packages/incus.list"), "--target-release", debian.OWN.incus_suite)


def install(packages: list[str], *options: str) -> None:
    """Install those of `packages` that are missing."""
    missing = sorted(set(packages) - _installed(packages))
    if missing:
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        with progress(f"installing {', '.join(missing)}"), _no_service_starts():
            debian.OWN.apt_get("install", *options, *missing)


def _installed(packages: list[str]) -> set[str]:
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    rows = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    return {row.split()[0] for row in rows if row.endswith(" installed")}


@contextmanager
def _no_service_starts() -> Iterator[None]:
    if _SERVICE_POLICY.exists() and _SERVICE_POLICY.read_bytes() != _START_NOTHING:  # The machine has its own.
        yield
        return
    _SERVICE_POLICY.write_bytes(_START_NOTHING)
    _SERVICE_POLICY.chmod(0o755)
    try:
        yield
    finally:
        _SERVICE_POLICY.unlink()
