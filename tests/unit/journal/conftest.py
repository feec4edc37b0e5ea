import os

import pytest

from airlock.host import layout
from tests.unit.journal.helpers import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no test here loses power, and it is most of their time
    site = Site(tmp_path)
    monkeypatch.setattr(layout, "LOGS", site.folder.parent)
    monkeypatch.setattr(layout, "RUN", tmp_path / "run")
    monkeypatch.setattr(layout, "STATE", site.anchor.parent.parent)
    return site
