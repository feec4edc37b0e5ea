"""When a running guest's settings are written again."""

from dataclasses import replace

import pytest

from airlock.host.guest import ports
from airlock.host.operations import entries, lifecycle, provision
from airlock.host.state.store import Store
from airlock.library.profile import Registry
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import FakeHost
from tests.unit.policy.helpers import revision

MIRRORS = {name: Registry((f"https://{name}.example/index",)) for name in ("cargo", "go", "maven")}


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Running. `written` has the settings that its guest gets from now on."""
    use_folder(monkeypatch, tmp_path)
    host = FakeHost(monkeypatch, tmp_path)
    host.bring_to("open")
    host.written = []
    monkeypatch.setattr(provision, "write_settings", lambda _, wanted: host.written.append(wanted))
    return host


@pytest.mark.parametrize("known", [{}, MIRRORS])
@pytest.mark.parametrize("preset", MIRRORS)
def test_allowing_a_toolchain_points_that_client_and_no_other(host, monkeypatch, preset, known):
    monkeypatch.setattr(entries, "discover_registries", lambda _, names: {name: MIRRORS[name] for name in names})
    host.store.progress(discovered=known)
    host.succeeds(f"allow {{}} {preset}")
    assert [wanted.registries for wanted in host.written] == [{preset: MIRRORS[preset]}]


def test_a_set_up_of_ports_that_failed_is_tried_at_each_start_until_it_works(host, monkeypatch):
    stored, published = Store.revision, revision(network={"ports": ["15173:5173"]}).ports
    monkeypatch.setattr(Store, "revision", lambda store: replace(stored(store), ports=published))
    outcomes = [False, False, True]
    monkeypatch.setattr(ports, "reach_loopback", lambda _: outcomes.pop(0))
    for _ in range(4):
        host.locked(lifecycle.start)
        assert host.store.record().guest.settings
    assert (outcomes, len(host.written)) == ([], 3)
