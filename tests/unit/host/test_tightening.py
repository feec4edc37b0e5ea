"""A tighter policy always applies, whatever else a run refuses or fails at."""

from dataclasses import replace

import pytest

from airlock.host import mounts, owner
from airlock.host.apply import converge, declare
from airlock.host.backends.interface import Power
from airlock.library.backend import Failure
from airlock.library.compiler import Deployment, Site
from airlock.library.policy import Decider
from airlock.library.profile import Invalid, Registry
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import as_variables, read_inventory
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import NAME, FakeHost
from tests.unit.policy.helpers import NO_HOST

SITE = Site(registries={"pypi": Registry(("https://pip.example",))})
HOSTS = ("kept.example", "dropped.example", "added.example")
MOUNT = {"hostPath": "/usr/share", "guestPath": "/data", "writable": True}
NEIGHBOUR = {"name": "neighbour", "image": "debian", "agent": "codex"}  # it has no key
KEYED = {"model_endpoint": {"host": "model.example"}, "max_model_requests": 9}


def box(allow=("kept.example", "dropped.example"), overrides=None, **keys):
    overrides = {"network": {"allow": list(allow)}} | (overrides or {})
    return {"name": NAME, "image": "debian", "guard": KEYED, "overrides": overrides} | keys


def changed(**keys):
    return box(("kept.example", "added.example"), **keys)


class Host(FakeHost):
    def declare(self, *entries, check=False, recreate=()):
        self.sandboxes = read_inventory(as_variables({"sandboxes": list(entries)}), [])[0]
        request = declare.Request(Deployment(self.sandboxes, SITE, recreate), {}, "nobody", check)
        return declare.Declaration(request).run()[-1]

    def converge(self):
        return converge.converge(converge.Request(self.sandboxes, "nobody", False))[-1]

    def run(self, entry):
        assert not self.declare(entry).error and not self.converge().error
        assert self.state() == "open"

    def reaches(self, hosts=HOSTS):
        return [host for host in hosts if Decider(self.store.revision(), NO_HOST).connect(host, 443).allowed]

    def stored(self):
        return {path: path.read_bytes() for path in self.paths.state.iterdir()}, self.backend.state


@pytest.fixture
def host(monkeypatch, tmp_path):
    def check(sandbox, user):
        if any(mount.host_path in sandbox.profile.mount_policy.deny_paths for mount in sandbox.profile.mounts):
            raise Invalid([])

    use_folder(monkeypatch, tmp_path)
    host = Host(monkeypatch, tmp_path)
    monkeypatch.setattr(declare, "host_network", lambda: NO_HOST)
    monkeypatch.setattr(owner, "update_sudoers", lambda *_: None)
    monkeypatch.setattr(mounts, "check", check)
    monkeypatch.setattr(mounts, "stage", lambda *_, **__: ())
    monkeypatch.setattr("airlock.host.network.units.are_current", lambda *_: True)
    host.backend.require_free, host.backend.drift = lambda name: None, lambda machine: []
    return host


def test_default_becomes_strict_with_no_rebuild_on_a_pool_with_no_quotas(host):
    host.run({"name": NAME, "image": "debian", "profiles": ["default"]})
    created = host.store.record().created
    assert host.reaches(["pip.example"])
    host.run({"name": NAME, "image": "debian", "profiles": ["strict"]})
    assert (host.store.revision().policy.egress, host.store.record().created) == ((), created)


def test_where_the_disk_cannot_shrink_strict_still_closes_the_network(host):
    host.backend.enforces_disk_size = lambda: True
    host.run({"name": NAME, "image": "debian", "profiles": ["default"]})
    assert "a smaller disk" in host.declare({"name": NAME, "image": "debian", "profiles": ["strict"]}).error
    assert (host.store.revision().policy.egress, host.state()) == ((), "open")


@pytest.mark.parametrize(
    ("cause", "entry"),
    [
        ("sandbox_recreate", changed(image="another")),
        ("diskSize cannot be enforced", changed(overrides={"resources": {"diskSize": "30GiB"}})),
        ("for this sandbox's life", changed(guard=KEYED | {"max_model_requests": 99})),
        (
            "no value for KEY",
            changed(
                guard=KEYED
                | {
                    "watcher": {
                        "enabled": True,
                        "api": "openai",
                        "model": "m",
                        "url": "https://w.example",
                        "from_env": "KEY",
                    }
                }
            ),
        ),
        ("no-such-user", changed(owner="no-such-user")),
        ("allowed_and_blocked", box(("kept.example", "added.example", "127.0.0.1:22"))),
    ],
)
def test_a_refused_change_takes_away_and_adds_nothing_until_it_is_mended(host, cause, entry):
    host.run(box())
    before = host.stored()
    planned = host.declare(entry, check=True)
    assert {path: host.stored()[0][path] for path in before[0]} == before[0]
    refused = host.declare(entry)
    assert cause in refused.error and "loses what the change takes away" in refused.error
    assert planned == refused and refused.lines[0].startswith("- loses destination: dropped.example")
    assert (host.reaches(), host.state()) == (["kept.example"], "open")
    assert not host.declare(entry).changed
    host.run(changed())
    assert host.reaches() == ["kept.example", "added.example"]


def test_it_applies_to_a_quarantined_sandbox_which_stays_frozen(host):
    host.run(box(overrides={"mounts": [MOUNT]}))
    host.succeeds("quarantine {}")
    assert "destroy the evidence" in host.declare(changed(image="another")).error
    assert (host.reaches(), host.backend.state) == (["kept.example"], Power.FROZEN)
    host.succeeds("release {}")
    assert host.locked(lambda instance: instance.booted().wiring.mounts) == ()


def test_a_rebuild_that_waits_for_its_registry_and_then_fails_leaves_no_wider_policy(host):
    def no_image(image, virtual):
        raise Failure("no such image")

    host.run(box())
    host.backend.image_digest = no_image
    entry = changed(image="another")
    entry["overrides"]["network"]["allowPresets"] = ["apt"]
    assert not host.declare(entry, recreate=(NAME,)).error
    assert (host.converge().error, host.reaches()) == ("no such image", ["kept.example"])


@pytest.mark.parametrize(
    ("keys", "mounted", "denied"),
    [
        ({"overrides": {}}, [], ()),
        ({"overrides": {"mounts": [MOUNT | {"writable": False}]}}, [False], ()),
        ({"overrides": {"mounts": [MOUNT | {"readOnlyPaths": ["doc"]}]}}, [False], ()),
        ({"overrides": {"mounts": [MOUNT], "mountPolicy": {"denyPaths": ["/usr/share"]}}}, [], ("/usr/share",)),
        ({"overrides": {"mounts": [MOUNT], "mountPolicy": {"denyPaths": ["/usr/share/a"]}}}, [True], ("/usr/share/a",)),
        ({"overrides": {"mounts": [MOUNT]}, "nesting": False}, [True], ()),
    ],
)
def test_a_refused_sandbox_that_loses_a_mount_or_nesting_is_stopped_and_starts_without_it(host, keys, mounted, denied):
    host.run(box(overrides={"mounts": [MOUNT]}, nesting=True))
    entry = box(**{"image": "another", "nesting": True} | keys)
    host.declare(entry, check=True)
    assert host.state() == "open"
    assert host.declare(entry).lines[-1] == "stop it, since it loses a mount or nesting"
    assert host.state() == "stopped"
    host.succeeds("start {}")
    boot = host.locked(lambda instance: instance.booted())
    assert [mount.writable for mount in boot.wiring.mounts] == mounted
    assert (boot.wiring.mount_policy.deny_paths, boot.nesting) == (denied, entry["nesting"])


def test_a_refused_sandbox_that_only_gains_a_mount_runs_on_as_it_was(host):
    host.run(box(overrides={"mounts": [MOUNT | {"writable": False}]}))
    before = host.stored()
    assert host.declare(box(image="another", overrides={"mounts": [MOUNT, {"hostPath": "/srv"}]})).error
    assert host.stored() == before


@pytest.mark.parametrize(
    ("keys", "state"),
    [
        ({"overrides": {"mounts": [MOUNT]}}, "open"),
        ({"overrides": {}}, "stopped"),
        ({"overrides": {"mounts": [MOUNT]}, "state": "stopped"}, "stopped"),
    ],
)
def test_a_neighbours_refusal_holds_up_no_tightening(host, keys, state):
    host.run(box(overrides={"mounts": [MOUNT]}))
    assert not host.declare(NEIGHBOUR, changed(**keys)).error
    assert (host.reaches(), host.state()) == (["kept.example", "added.example"], state)


def test_a_neighbours_refusal_leaves_no_sandbox_running_that_is_to_be_removed(host):
    host.run(box())
    host.declare(NEIGHBOUR, {"name": NAME, "state": "absent"})
    assert host.state() == "stopped"


def test_a_mount_is_taken_away_before_any_guest_is_waited_for(host, monkeypatch):
    host.run(box(overrides={"mounts": [MOUNT]}))
    host.declare(box())
    host.sandboxes = (replace(host.sandboxes[0], name="stalling"), *host.sandboxes)
    turn, seen = converge._converge, []
    monkeypatch.setattr(converge, "_converge", lambda *given: seen.append(host.backend.state) or turn(*given))
    assert host.converge().lines[:2] == ("stop it, since it loses a mount or nesting", "start it")
    assert (seen[0], host.state()) == (Power.STOPPED, "open")
