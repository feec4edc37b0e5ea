"""The role incus and `airlock doctor`, on the files of a stock Ubuntu host. The play is told nothing about it."""

import re

import pytest

from tests.tools import ubuntu

PLAY = """
echo '[{hosts: sandbox_hosts, gather_facts: false, roles: [airlock.sandbox.incus]}]' > /tmp/play.yml
ansible-playbook /tmp/play.yml"""
STATE = "cat /etc/subuid /etc/subgid /var/lib/dpkg/status; find /etc/apt /etc/airlock /opt /var/lib/apt || true"
WITH_VMS = "-e incus_virtual_machines=true"


@pytest.fixture
def host(tmp_path_factory):
    with ubuntu.booted(tmp_path_factory.mktemp("ubuntu")) as run:
        yield run


def installed(host):
    return set(host("dpkg-query --show --showformat='${Package} '").stdout.split())


def doctor(host):
    return {each["subject"]: (each["verdict"], each["detail"]) for each in host("airlock doctor --json").json()}


def test_a_stock_host_gets_ubuntus_packages_and_no_backports(host):
    played = host(PLAY)
    assert played.ok, played.output
    assert installed(host) == {"incus", "incus-client", "apparmor", "btrfs-progs"}
    assert host("cat /etc/subuid").stdout == "root:1000000:1000000000\nubuntu:100000:65536\n"
    assert host("ls /etc/apt/sources.list.d").stdout == "ubuntu.sources\n"
    found = doctor(host)
    assert [found[each][0] for each in ("AppArmor", "id ranges", "user namespaces")] == ["ok", "ok", "warn"]
    assert "kernel.apparmor_restrict_unprivileged_userns=0" in found["user namespaces"][1]

    played = host(f"touch /dev/kvm; rm /run/systemctl.log; {PLAY} {WITH_VMS}")
    assert played.ok, played.output
    assert installed(host) == set(" ".join(ubuntu.ARCHIVE.values()).split())
    assert "restart incus.service" in host("cat /run/systemctl.log").stdout


def test_every_fault_is_named_before_anything_changes(host):
    host(f"{ubuntu.HARDENED} rm -r /sys/kernel/security/apparmor; echo N > /sys/module/apparmor/parameters/enabled")
    host("mount -t tmpfs -o size=100m none /opt")
    before = host(STATE).stdout
    played = host(f"{PLAY} {WITH_VMS}")
    assert not played.ok
    said = " ".join(played.output.split())
    for cause in ("AppArmor is turned off", "restriction on user namespaces", "/dev/kvm", "/opt has 100 MiB free"):
        assert cause in said
    assert host(STATE).stdout == before


def test_the_restriction_fails_the_play_and_doctor_until_the_cure_that_they_print_is_typed(host):
    assert host(PLAY).ok
    host(ubuntu.HARDENED)
    assert "restriction on user namespaces" in " ".join(host(PLAY).output.split())
    verdict, detail = doctor(host)["user namespaces"]
    assert verdict == "fail"

    host("sysctl -w kernel.apparmor_restrict_unprivileged_unconfined=0")
    assert "comes back at the next boot" in doctor(host)["user namespaces"][1]

    cure = re.search("`(.*)`", detail)[1].replace("sudo ", "")
    assert host(f"{ubuntu.HARDENED} {cure}").ok
    assert "unconfined" not in doctor(host)["user namespaces"][1]
    assert host(PLAY).ok
