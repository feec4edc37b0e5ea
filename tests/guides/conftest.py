"""The guides, followed as printed. `make test-guides` runs these, and the tests of a module build on each other."""

import pytest

from tests.lab.driver import Lab
from tests.lab.labctl import apt_mirror, debian, stock_images
from tests.lab.labctl.layout import CHECKOUT, LAB
from tests.packaging.conftest import homes, tools

__all__ = ["homes", "tools"]


@pytest.fixture(scope="session")
def lab():
    """Installs nothing of Airlock: that is what the guides do."""
    lab = Lab()
    lab.command("up", "--all")
    stock_images.fill("dev")
    apt_mirror.fill(LAB / "packages/apt.list", LAB / "vm/served.list", release=debian.TRIXIE)
    for service in ("stock-images", "guides"):
        lab.command("add", service)
    for requirements in ("requirements/controller.txt", "tests/guides/pip.list"):
        lab.command("fill", "pip", CHECKOUT / requirements)
    lab.host("apt-get update && apt-get install -y --no-install-recommends git less make openssh-client sudo")
    return lab
