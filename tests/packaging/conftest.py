"""The collection as people get it: a tarball on the oldest ansible-core, and a git URL on the newest."""

import shutil
import subprocess

import pytest

from tests.lab.driver import Lab
from tests.packaging.helpers import CHECKOUT, Controller


def git(*arguments, cwd):
    settings = ["-c", f"safe.directory={cwd}", "-c", "user.name=test", "-c", "user.email=test@lab.test"]
    return subprocess.run(["git", *settings, *arguments], cwd=cwd, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="session")
def lab():
    """Installs nothing: that is what these tests do."""
    lab = Lab()
    lab.command("up", timeout=1800)
    return lab


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(scope="session")
def tools(homes):
    return Controller("packaging", homes / "tools")


@pytest.fixture(scope="session")
def repository(homes):
    """The checkout as it is now, committed to a repository of its own."""
    copy = homes / "repository"
    for name in git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0")[:-1]:
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    for step in (["init"], ["add", "--all"], ["commit", "--message=Copy"]):
        git(*step, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def tarball(homes):
    builder = Controller("core-oldest", homes / "build")
    builder.run("ansible-galaxy", "collection", "build", CHECKOUT)
    (built,) = builder.home.glob("airlock-sandbox-*.tar.gz")
    return built


@pytest.fixture(scope="session")
def oldest(homes, tarball):
    controller = Controller("core-oldest", homes / "oldest")
    controller.run("ansible-galaxy", "collection", "install", "--offline", tarball)
    return controller


@pytest.fixture(scope="session")
def newest(homes, repository):
    controller = Controller("core-newest", homes / "newest")
    controller.run("ansible-galaxy", "collection", "install", "--offline", f"git+file://{repository}")
    return controller


@pytest.fixture(params=["oldest", "newest"])
def controller(request):
    return request.getfixturevalue(request.param)
