"""Only the image itself says which registries it uses."""

import pytest

from airlock.host.operations import first_boot
from airlock.library.backend import Result
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import FakeHost


@pytest.mark.parametrize(("settings", "found"), [("", ["npm"]), ("written before the first package", [])])
def test_a_guest_in_which_a_package_may_have_run_names_no_registry(monkeypatch, tmp_path, settings, found):
    use_folder(monkeypatch, tmp_path)
    host = FakeHost(monkeypatch, tmp_path)
    host.bring_to("provisioning")
    host.store.progress(settings=settings)
    host.backend.run = lambda *_, **__: Result(0, "npm https://chosen.example\n", "")
    host.locked(first_boot.first_boot)
    assert list(host.store.record().guest.discovered) == found
