"""Programs from conda-forge, for what Debian lacks."""

import sys
from pathlib import Path

from .layout import CHECKOUT, LAB
from .steps import cached, digest, run

_REQUIREMENTS = CHECKOUT / "requirements/conda.txt"


def install(prefix: Path, *specs: str, dependencies: bool = True) -> None:
    """Unpack packages into `prefix`."""
    client = cached("conda-client", digest(_REQUIREMENTS), "installing a client for conda-forge", _install_client)
    run(client / "bin/python", LAB / "conda_unpack.py", prefix, "solved" if dependencies else "alone", *specs)


def _install_client(folder: Path) -> None:
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--require-hashes", "--requirement", _REQUIREMENTS)
