"""Where a host keeps Airlock's code, and how to run a release that is not installed.

A release is named after its archive's digest. The venv holds the dependencies, and one line in it chooses the release.
The venv is always the distribution's Python's, never that of the interpreter which runs a module: that one may lie in a
home folder, where Guard's units cannot see it and a user could replace what root runs.
"""

from __future__ import annotations

import base64
import io
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOME = Path("/opt/airlock")
VENV = HOME / "venv"
PYTHON = VENV / "bin/python"
SYSTEM_PYTHON = Path("/usr/bin/python3")  # a link to python3.N
PACKAGES = VENV / "lib" / SYSTEM_PYTHON.resolve().name / "site-packages"
CURRENT = PACKAGES / "airlock.pth"


def release_name(digest: str) -> str:
    return digest[:16]


def installed_release() -> str:
    return Path(CURRENT.read_text().strip()).name if CURRENT.exists() else ""


def extract(archive: str, folder: Path) -> None:
    """Every user may read the code, since it may go on as a sandbox's owner."""
    os.umask(0o022)
    zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).extractall(folder)
    folder.chmod(0o755)


@contextmanager
def temporary_release(archive: str) -> Iterator[list[str]]:
    """Give the archive's own `airlock` command. It sees none of the installed release, and writes no bytecode."""
    # Not in TMPDIR, which may be closed to other users.
    with tempfile.TemporaryDirectory(prefix="airlock-plan-", dir="/tmp") as folder:
        extract(archive, Path(folder))
        program = f"import sys; sys.path += {[folder, str(PACKAGES)]!r}; import airlock.__main__"
        yield [str(PYTHON), "-I", "-S", "-B", "-c", program]
