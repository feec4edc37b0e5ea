import pytest

from tests.unit.workspace.helpers import REPOSITORY, new_host


@pytest.fixture
def host():
    with new_host() as host:
        yield host


@pytest.fixture
def box(host):
    """A guest with a copy of a small repository."""
    host.sh(REPOSITORY)
    return host.guest().copy()
