"""Fills pip.lab.test, a simple index that nginx lists from folders. It only ever grows."""

import re
from pathlib import Path

from .layout import MIRROR
from .steps import cached, digest, run

_INDEX = MIRROR / "pip/simple"


def fill(requirements: Path, python: Path = Path("/usr/bin/python3")) -> None:
    """Serve the wheels that a requirements file needs on that Python."""

    def build(folder: Path) -> None:
        run(python, "-m", "pip", "wheel", "--wheel-dir", folder, "-r", requirements)
        for wheel in folder.glob("*.whl"):
            project = _INDEX / re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
            project.mkdir(parents=True, exist_ok=True)
            wheel.chmod(0o644)
            wheel.replace(project / wheel.name)

    name = f"{requirements.parent.name}/{requirements.name}"
    cached("pip", digest(requirements, str(python)), f"filling pip.lab.test from {name}", build)
