import pytest

from tests.unit.approvals.helpers import use_folder
from tests.unit.policy.helpers import NO_HOST


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    use_folder(monkeypatch, tmp_path)
    monkeypatch.setattr("airlock.cli._watch.feed.host_network", lambda: NO_HOST)
