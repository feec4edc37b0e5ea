#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: guard_release
short_description: Install Guard, the watchdog and the airlock command
version_added: 0.1.0
description:
  - Ships this collection's host code as one reproducible archive, and installs it into a venv under C(/opt/airlock).
  - The venv is built on C(/usr/bin/python3), whichever Python runs the module. One that was built on another Python,
    or on an earlier version of that one, is replaced.
  - Dependencies come as wheels from the index that the host's pip is set to use, and must match their pinned hashes.
    A package in the venv that O(requirements) does not name is removed.
  - The switch to a new release is one rename. Running daemons keep the old one until they restart.
  - Plays that reach one host at the same time take turns.
author: The Airlock maintainers (!UNKNOWN)
options:
  requirements:
    description: The text of a pip requirements file with hashes.
    type: str
    required: true
  files:
    description: Text by path, for systemd units and the like. One task for all of them keeps a run short.
    type: dict
    default: {}
  digest:
    description: The archive's SHA-256. The action plugin sets it.
    type: str
  archive:
    description: The archive, in base64. The action plugin sets it.
    type: str
attributes:
  action:
    description: An action plugin builds the archive, and sends it only to a host that lacks it.
    support: full
  check_mode:
    description: Reports whether it would install.
    support: full
  diff_mode:
    description: It shows no diff.
    support: none
"""

EXAMPLES = r"""
- name: Install this collection's release, with a copy of the guard role's files/requirements.txt
  airlock.sandbox.guard_release:
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
"""

RETURN = r"""
release:
  description: The folder that holds the release.
  type: str
  returned: always
stale:
  description: The files that differed.
  type: list
  elements: str
  returned: always
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.installed import (
    LAUNCHERS,
    PINS,
    UNSOUND,
    has_venv,
    release_folder,
    stale_files,
    to_install,
    unused_packages,
)
from ..module_utils._backend.installing import installing
from ..module_utils._backend.releases import CURRENT, HOME, PYTHON, SYSTEM_PYTHON, VENV, extract


def replace(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.new")
    with temporary.open("w") as file:
        file.write(text)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
    temporary.replace(path)


def flush(module: AnsibleModule) -> None:
    module.run_command(["sync", "--file-system", str(HOME)], check_rc=True)


@contextmanager
def changing_venv(module: AnsibleModule) -> Iterator[None]:
    """After a power cut, pip would take its own half-written packages for installed. The venv is then built anew."""
    UNSOUND.touch()
    flush(module)
    try:
        yield
    finally:
        flush(module)
        UNSOUND.unlink()


def run_python(module: AnsibleModule, python: Path, *arguments: str | Path) -> None:
    """Isolated, so that neither the user's PYTHONPATH nor the folder that the play runs in has a say."""
    module.run_command([str(python), "-I", *map(str, arguments)], check_rc=True)


def install_requirements(module: AnsibleModule, python: Path) -> None:
    wanted = HOME / "requirements.txt"
    wanted.write_text(module.params["requirements"])
    options = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--no-cache-dir", "--disable-pip-version-check"]
    run_python(module, python, "-m", "pip", "install", *options, "--requirement", wanted)


def build_venv(module: AnsibleModule) -> None:
    """Beside the old one, which so keeps working if a download fails."""
    new = HOME / "venv.new"
    run_python(module, SYSTEM_PYTHON, "-m", "venv", "--clear", new)
    install_requirements(module, new / PYTHON.relative_to(VENV))
    flush(module)
    shutil.rmtree(VENV, ignore_errors=True)
    new.rename(VENV)


def unpack(module: AnsibleModule, release: Path) -> None:
    temporary = HOME / "unpacking"
    shutil.rmtree(temporary, ignore_errors=True)
    extract(module.params["archive"], temporary)
    flush(module)  # a release that has its name is whole
    temporary.rename(release)


def install(module: AnsibleModule, release: Path, stale: dict[Path, str]) -> None:
    os.umask(0o022)
    release.parent.mkdir(parents=True, exist_ok=True)
    if not release.exists():
        unpack(module, release)
    if CURRENT in stale:  # a new release, or a new Python
        run_python(module, SYSTEM_PYTHON, "-m", "compileall", "-q", release)
    if not has_venv():
        build_venv(module)
    elif PINS in stale:
        with changing_venv(module):
            install_requirements(module, PYTHON)
    release.touch()
    flush(module)  # on disk before any file points to it
    for path, text in stale.items():
        replace(path, text, 0o755 if path in LAUNCHERS else 0o644)
    if unused := unused_packages(module.params["requirements"]):  # only now: the old release may import them
        with changing_venv(module):
            run_python(module, PYTHON, "-m", "pip", "uninstall", "--yes", *unused)
    flush(module)  # the switch, before what it has left is deleted
    # The one before stays, for daemons that have not restarted yet.
    for old in sorted(set(release.parent.iterdir()) - {release}, key=lambda folder: folder.stat().st_mtime)[:-1]:
        shutil.rmtree(old)


def main() -> None:
    options = {"requirements": {"required": True}, "files": {"type": "dict", "default": {}}}
    module = AnsibleModule(options | {"digest": {}, "archive": {"no_log": True}}, supports_check_mode=True)
    release = release_folder(module.params["digest"])
    wanted = (release, module.params["requirements"], module.params["files"])
    with installing():
        stale, changed = stale_files(*wanted), bool(to_install(*wanted))
        if changed and module.params["archive"] and not module.check_mode:
            install(module, release, stale)
    module.exit_json(changed=changed, release=str(release), stale=list(map(str, stale)))


if __name__ == "__main__":
    main()
