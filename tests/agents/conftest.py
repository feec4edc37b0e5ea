"""The real agent CLIs, from npm. `make test-agents` runs these."""

import pytest

from tests.lab.driver import Lab
from tests.lab.labctl.layout import LAB


@pytest.fixture(scope="session")
def lab():
    lab = Lab()
    lab.command("up", "--all", timeout=1800)
    lab.command("fill", "npm", LAB / "packages/npm-agents.list", timeout=1800)
    lab.play({"sandbox_instances": []}, install=True)
    return lab
