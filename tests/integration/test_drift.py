"""site.yml leaves out the roles that install, but only on a host that has all that they would give it."""

NOTHING = {"sandbox_instances": []}
INSTALLS = "TASK [airlock.sandbox.guard : Install Guard"
UNIT = "/etc/systemd/system/airlock-dhcp@.service"


def test_a_removed_package_a_changed_unit_and_a_stopped_service_come_back(lab):
    state = f"dpkg-query --show git; cat {UNIT}; systemctl is-enabled airlock.service; id -un airlock-workspace"
    before = lab.host(state).stdout

    lab.host("dpkg --remove --force-depends git")
    assert INSTALLS in lab.play(NOTHING, "--tags=install").stdout
    lab.host(f"echo '# edited' >> {UNIT}; systemctl disable airlock.service; systemctl stop airlock-watchdog")
    assert lab.play(NOTHING, "--tags=install").recap["changed"] == 2

    assert lab.host(state).stdout == before
    assert lab.host("systemctl is-active airlock-watchdog").stdout == "active\n"
    again = lab.play(NOTHING, "--tags=install")
    assert (again.recap["changed"], INSTALLS in again.stdout) == (0, False)


def test_debians_limit_on_inotify_is_raised_now_and_at_boot(lab):
    """In the host's own user namespace."""
    limit = "/proc/sys/user/max_inotify_instances"
    lab.host(f"echo 1024 > {limit}")
    assert "inotify's limits" in lab.play(NOTHING, "--tags=install", "--verbose").stdout
    assert lab.host(f"cat {limit}").stdout == "1048576\n"
    at_boot = "/lib/systemd/systemd-sysctl --prefix=/user"
    assert lab.host(f"echo 1024 > {limit}; {at_boot}; cat {limit}").stdout == "1048576\n"
    assert INSTALLS not in lab.play(NOTHING, "--tags=install").stdout
