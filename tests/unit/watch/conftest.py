import pytest

from tests.unit.approvals.helpers import use_folder
from tests.unit.policy.helpers import NO_HOST


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    use_folder(monkeypatch, tmp_path)
    for module in ("feed", "deciding"):
        monkeypatch.setattr(f"airlock.cli._watch.{module}.host_network", lambda: NO_HOST)
