"""What a host has once a release is installed, and what it lacks of that."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from .command import AIRLOCK
from .releases import CURRENT, HOME, PACKAGES, PYTHON, SYSTEM_PYTHON, VENV, release_name

PINS = PACKAGES / "airlock-requirements.txt"
UNSOUND = VENV / "being-changed"
AS_OWNER = HOME / "as-owner"
# The verbs that enter a guest go straight to sudo, so that Python starts once. Only root can write to HOME.
COMMAND = f"""#!/bin/sh
case $1 in run | exec | shell | attach)
    if [ ! -w {HOME} ] && sudo --non-interactive --list {AS_OWNER} >/dev/null 2>&1; then
        exec sudo --non-interactive {AS_OWNER} "$@"
    fi
esac
exec {PYTHON} -I -m airlock "$@"
"""
LAUNCHERS = {
    AIRLOCK: COMMAND,
    AS_OWNER: f'#!/bin/sh\nexec {PYTHON} -I -m airlock --as-owner "$@"\n',
    AIRLOCK.with_name("git-remote-airlock"): f'#!/bin/sh\nexec {PYTHON} -I -m airlock git-remote "$@"\n',
}


def has_text(path: Path, text: str) -> bool:
    return path.exists() and path.read_text() == text


def unused_packages(requirements: str) -> list[str]:
    """Those in the venv that only an earlier release required."""

    def canonical(names: Iterable[str]) -> set[str]:
        return {re.sub(r"[-_.]+", "-", name).lower() for name in names}

    installed = canonical(path.name.partition("-")[0] for path in PACKAGES.glob("*.dist-info"))
    return sorted(installed - canonical(re.findall(r"(?m)^ *(\w[\w.-]*)", requirements)) - {"pip", "setuptools"})


def has_venv() -> bool:
    return PYTHON.resolve() == SYSTEM_PYTHON.resolve() and (PACKAGES / "pip").exists() and not UNSOUND.exists()


def release_folder(digest: str) -> Path:
    return HOME / "releases" / release_name(digest)


def stale_files(release: Path, requirements: str, more: Mapping[str, str]) -> dict[Path, str]:
    """Those that must be written, with their text."""
    files = {PINS: requirements, CURRENT: f"{release}\n", **LAUNCHERS}
    files |= {Path(path): text for path, text in more.items()}
    stale = {path: text for path, text in files.items() if not has_text(path, text)}
    return stale if has_venv() else stale | {path: files[path] for path in (PINS, CURRENT)}


def to_install(release: Path, requirements: str, more: Mapping[str, str]) -> list[str]:
    """All that installing would change."""
    paths = [*stale_files(release, requirements, more), *([] if release.exists() else [release])]
    return [*map(str, paths), *(f"the unused package {name}" for name in unused_packages(requirements))]
