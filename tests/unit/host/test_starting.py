"""What a start leaves out, and what it must not."""

import os

import pytest

from airlock.host.layout import SandboxPaths
from airlock.host.network import bpf_loader, units
from airlock.host.operations import lifecycle, provision
from airlock.library.backend import Failure
from airlock.library.policy import Revision
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import FakeHost
from tests.unit.policy.helpers import NO_HOST


@pytest.mark.parametrize(
    ("state", "needs_reload", "drop_ins", "reloads"),
    [
        ("inactive", "no", "{}", False),
        ("inactive", "no", "/etc/systemd/system/service.d/site.conf {}", False),
        ("inactive", "no", "", True),
        ("inactive", "yes", "{}", True),
        ("active", "no", "{}", True),
        ("failed", "no", "{}", True),
    ],
)
def test_systemd_reloads_unless_it_shows_that_guard_gets_its_address_filter(
    monkeypatch, tmp_path, state, needs_reload, drop_ins, reloads
):
    use_folder(monkeypatch, tmp_path)
    own, verbs = tmp_path / "airlock-guard@box.service.d/sandbox.conf", []

    def systemctl(verb, *_):
        verbs.append(verb)
        return f"ActiveState={state}\nDropInPaths={drop_ins.format(own)}\nNeedDaemonReload={needs_reload}\n"

    monkeypatch.setattr(units, "DROP_INS", tmp_path)
    monkeypatch.setattr(units, "systemctl", systemctl)
    monkeypatch.setattr(bpf_loader, "is_supported", lambda: True)
    units.run(SandboxPaths("box"), Revision(), NO_HOST, "127.0.0.1", None)
    assert verbs == ["show", *["daemon-reload"] * reloads, "try-reload-or-restart", "start"]


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Stopped, with its settings written. `waits` has an entry for each wait for its network."""
    use_folder(monkeypatch, tmp_path)
    host = FakeHost(monkeypatch, tmp_path)
    host.bring_to("stopped")
    host.waits = []
    monkeypatch.setattr(provision, "wait_for_network", host.waits.append)
    return host


def test_a_start_waits_for_the_network_once(host):
    for _ in range(2):
        host.locked(lifecycle.start)
        assert len(host.waits) == 1


def test_a_start_that_finds_the_guest_still_booting_waits_for_its_network_too(host):
    host.locked(lambda instance: instance.start())
    host.locked(lifecycle.start)
    assert len(host.waits) == 1


def test_a_network_that_never_came_up_is_waited_for_again(host, monkeypatch):
    def never(_shell):
        raise Failure("no route")

    monkeypatch.setattr(provision, "wait_for_network", never)
    for _ in range(2):
        with pytest.raises(Failure, match="no route"):
            host.locked(lifecycle.start)


def test_a_guest_that_booted_long_ago_may_do_with_its_network_as_it_likes(host):
    host.locked(lambda instance: instance.start())
    os.utime(host.paths.booting, (0, 0))
    host.locked(lifecycle.start)
    assert host.waits == []
