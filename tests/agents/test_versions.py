"""`agent_version`, with the real npm and a registry that has two versions of a stand-in for OpenCode."""

import secrets

import pytest

from tests.lab.driver import Lab

FOLDER = f"versions-{secrets.token_hex(4)}"  # The world is shared.
REGISTRY = f"https://files.lab.test/{FOLDER}"
PUBLISH = f"""
mkdir -p /srv/files/{FOLDER}/package && cd /srv/files/{FOLDER}
for version in 1.0.0 1.0.1; do
    manifest='"name": "opencode-ai", "version": "'$version'", "bin": {{"opencode": "run"}}'
    echo "{{$manifest}}" > package/package.json
    printf '#!/bin/sh\\necho %s\\n' $version > package/run
    tar -czf $version.tgz package
    all=$all${{all:+,}}'"'$version'": {{'$manifest', "dist": {{"tarball": "{REGISTRY}/'$version'.tgz"}}}}'
done
echo '{{"name": "opencode-ai", "dist-tags": {{"latest": "1.0.1"}}, "versions": {{'$all'}}}}' > opencode-ai
"""


@pytest.fixture
def lab():
    lab = Lab()
    lab.command("up", "--all", timeout=1800)
    lab.play({"sandbox_instances": []}, install=True)
    lab.world(PUBLISH)
    yield lab
    lab.world(f"rm -r /srv/files/{FOLDER}")
    lab.play({"sandbox_instances": [{"name": name, "state": "absent"} for name in ("busy", "idle")]})


def play(lab, version, idle="started", check=True):
    common = {"image": "lab/debian", "agent": "opencode", "agent_version": version}
    variables = {
        "sandbox_instances": [{"name": "busy", **common}, {"name": "idle", "state": idle, **common}],
        "sandbox_registries": {"npm": REGISTRY},
        "guard_secrets": {"ANTHROPIC_API_KEY": "lab-model-key"},
    }
    return lab.play(variables, check=check)


def test_a_new_version_reaches_guests_that_can_reach_no_registry_and_keeps_their_history(lab):
    play(lab, "1.0.0")
    for name in ("busy", "idle"):
        assert lab.guest(name, "echo $RANDOM > ~/history; opencode").stdout == "1.0.0\n"
    lab.guest("busy", "echo tainted > /opt/airlock/opencode/tainted", root=True)
    before = lab.guest("busy", "cat ~/history /proc/sys/kernel/random/boot_id").stdout

    play(lab, "1.0.1", idle="stopped")
    assert lab.guest("busy", "opencode; cat ~/history /proc/sys/kernel/random/boot_id").stdout == f"1.0.1\n{before}"
    lab.host("airlock start idle")
    assert lab.guest("idle", "opencode; ls ~; ls /opt/airlock/opencode").stdout.split() == [
        "1.0.1",
        "history",
        "bin",
        "lib",
    ]
    assert "files.lab.test" not in lab.host("airlock logs busy; airlock logs idle").stdout

    assert "No matching version" in play(lab, "9.9.9", check=False).output
    assert lab.guest("busy", "opencode").stdout == "1.0.1\n"
