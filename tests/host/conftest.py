import os

import pytest

from tests.lab.driver import Lab

_HOUR = 3600


def pytest_collection_modifyitems(items):
    """test_install.py makes the host that the others use. Emulation is about ten times slower than a processor."""
    items.sort(key=lambda item: item.path.name != "test_install.py")
    for item in items:
        item.add_marker(pytest.mark.timeout(_HOUR))


@pytest.fixture(scope="session")
def lab():
    lab = Lab(os.environ.get("LAB_HOST", "vm1"))
    lab.command("up", timeout=_HOUR)
    return lab
