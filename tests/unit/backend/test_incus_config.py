from dataclasses import replace

import pytest

from airlock.host.backends.incus import config as incus_config
from airlock.host.backends.interface import Disk, Machine

CONTAINER = Machine("box", "images:debian/13", False, 2, 4 << 30, 20 << 30, 4096, "airlock0badcafe", "hash")
VM = replace(CONTAINER, virtual=True, uid=1001, gid=1002, disks=(Disk("/staged/0", "/workspace", read_only=True),))


def instance(machine, config=(), **devices):
    wanted = incus_config.definition(machine)
    config = wanted["config"] | {"volatile.uuid": "1", "image.os": "Debian"} | dict(config)
    return wanted | {"architecture": "x86_64", "config": config, "devices": wanted["devices"] | devices}


def test_a_vm_hangs_on_the_airlocks_link_by_macvlan_with_mapped_mounts_and_no_guest_api():
    vm = incus_config.definition(VM)
    assert vm["profiles"] == []
    assert vm["devices"] == {
        "root": {"type": "disk", "path": "/", "pool": "airlock", "size": "21474836480"},
        "eth0": {"type": "nic", "nictype": "macvlan", "parent": "airlock0badcafe", "hwaddr": "02:a1:00:00:00:02"},
        "airlock-mount-0": {
            "type": "disk",
            "source": "/staged/0",
            "path": "/workspace",
            "io.bus": "virtiofs",
            "readonly": "true",
        },
    }
    assert vm["config"]["raw.idmap"] == "uid 1001 1000\ngid 1002 1000"
    assert (vm["config"]["security.guestapi"], vm["config"]["boot.autostart"]) == ("false", "false")
    assert not {"limits.processes", "security.nesting", "security.idmap.isolated"} & vm["config"].keys()


def test_a_vm_gets_the_mounts_below_a_folder_too_since_they_keep_its_git_folder_read_only():
    checkout = Disk("/staged/0", "/workspace", read_only=False, recursive=True)
    device = incus_config.definition(replace(VM, disks=(checkout,)))["devices"]["airlock-mount-0"]
    assert (device["recursive"], device["io.bus"]) == ("true", "virtiofs")
    assert "readonly" not in device


def test_no_host_id_is_mapped_into_a_guest_that_has_no_mounts():
    assert "raw.idmap" not in incus_config.definition(CONTAINER)["config"]


def test_what_incus_itself_keeps_is_no_drift_and_is_kept():
    assert incus_config.drift(instance(CONTAINER), CONTAINER) == []
    redefined = incus_config.redefined(instance(CONTAINER, {"security.privileged": "true"}), CONTAINER)
    assert redefined == instance(CONTAINER)


@pytest.mark.parametrize(
    ("machine", "config", "needs_restart"),
    [
        (CONTAINER, {"limits.cpu": "8"}, False),
        (CONTAINER, {"security.privileged": "true"}, True),
        (CONTAINER, {"raw.lxc": "lxc.apparmor.profile=unconfined"}, True),
        (VM, {"limits.memory": "1"}, True),
    ],
)
def test_drift_tells_whether_it_takes_a_restart(machine, config, needs_restart):
    (drift,) = incus_config.drift(instance(machine, config), machine)
    assert (drift.setting, drift.needs_restart) == (*config, needs_restart)


def test_a_guest_from_before_the_subvolume_filter_gets_it_with_no_restart():
    old = instance(CONTAINER)
    del old["config"]["security.syscalls.deny"]
    (drift,) = incus_config.drift(old, CONTAINER)
    assert (str(drift), drift.needs_restart) == ("security.syscalls.deny: unset -> no new subvolumes", False)
