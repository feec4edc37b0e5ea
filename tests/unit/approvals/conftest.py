import time

import pytest

from tests.unit.approvals.helpers import use_folder


@pytest.fixture(autouse=True)
def state_in_a_temporary_folder(tmp_path, monkeypatch):
    use_folder(monkeypatch, tmp_path)


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on by some seconds."""

    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return move
