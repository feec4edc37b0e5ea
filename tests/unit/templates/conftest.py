import pytest

from tests.unit.templates.helpers import Host


@pytest.fixture
def host(monkeypatch, tmp_path):
    return Host(monkeypatch, tmp_path)
