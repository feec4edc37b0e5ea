"""The `lab` fixture: the host that LAB_HOST selects, and the world around it. See docs/lab.md."""

import pytest

from tests.lab.driver import Lab


@pytest.fixture(scope="session")
def lab():
    lab = Lab()
    lab.command("up", "--all", timeout=1800)
    lab.play({"sandbox_instances": []}, install=True)
    return lab
