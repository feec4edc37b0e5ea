"""What is said when apt fails."""

import subprocess

import pytest

from airlock.host.guest.packages import install_packages
from airlock.host.guest.shell import GuestError

CONTROL = (
    "Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: a stand-in\nDepends: {needs}\n"
)


def add_package(repository, name, needs="dpkg", script="true"):
    control = repository / name / "DEBIAN"
    control.mkdir(parents=True)
    (control / "control").write_text(CONTROL.format(name=name, needs=needs))
    (control / "postinst").write_text(f"#!/bin/sh\n{script}\n")
    (control / "postinst").chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", control.parent, repository / f"{name}.deb"], check=True, capture_output=True)
    size = (repository / f"{name}.deb").stat().st_size
    with (repository / "Packages").open("a") as index:
        digest = subprocess.check_output(["sha256sum", repository / f"{name}.deb"], text=True).split()[0]
        index.write(f"{(control / 'control').read_text()}Filename: ./{name}.deb\nSize: {size}\nSHA256: {digest}\n\n")


def test_the_cause_outlives_the_complaints_that_follow_from_it(debian, serve, tmp_path):
    repository, followers = tmp_path / "repository", [f"follower{number}" for number in range(8)]
    add_package(repository, "sound")
    add_package(repository, "broken", script="echo cannot write to the resolver file; exit 1")
    for name in followers:
        add_package(repository, name, needs="broken")
    debian.sh("rm -f /etc/apt/apt.conf.d/*")
    debian.write("/etc/apt/sources.list", f"deb [trusted=yes] {serve(repository)} ./\n")

    install_packages(debian.shell, ["sound"])
    with pytest.raises(GuestError) as failure:
        install_packages(debian.shell, followers)
    assert "cannot write to the resolver file" in str(failure.value)
    assert "error processing package broken" in str(failure.value)
    assert "needs the preset" not in str(failure.value)
