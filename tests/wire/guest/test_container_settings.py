"""The settings for containers, with scripts in place of runc, docker and systemctl."""

import pytest

from airlock.host.guest import containers
from airlock.library.policy import Revision
from tests.unit.policy.helpers import revision
from tests.wire.guest.helpers import settings


def install(guest, path, script):
    guest.write(path, f"#!/bin/sh\n{script}\n")
    guest.sh(f"chmod +x {path}")


@pytest.mark.parametrize("folder", ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin"])
def test_the_real_runtime_is_found_wherever_it_is(alpine, folder):
    install(alpine, f"{folder}/runc", 'echo real "$@"')
    containers.configure(alpine.shell, settings())
    for runtime in (f"{containers.FOLDER}/crun", f"{containers.FOLDER}/runc", "/usr/local/sbin/runc"):
        assert alpine.sh(f"timeout 5 {runtime} list") == "real list\n"


@pytest.mark.parametrize(
    ("earlier", "running", "restarts"), [(None, "4f2a", False), (None, "", True), (Revision(), "4f2a", True)]
)
def test_dockers_containers_are_stopped_only_for_a_change_of_the_proxy(alpine, earlier, running, restarts):
    alpine.sh("mkdir -p /run/systemd/system")
    install(alpine, "/usr/bin/systemctl", 'echo "$@" >>/asked')
    install(alpine, "/usr/bin/docker", f"echo {running}")
    if earlier:
        containers.configure(alpine.shell, settings(earlier))
    containers.configure(alpine.shell, settings(revision(network={"dns": {"disabled": True}})))
    assert "HTTPS_PROXY" in alpine.sh("cat /etc/systemd/system/docker.service.d/airlock.conf")
    assert ("restart" in alpine.sh("cat /asked")) == restarts
