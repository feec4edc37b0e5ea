"""The guest's user, environment, packages and registries, and the prepared image that they come from."""

import json
import re

import pytest

AWKWARD = """a 'b' "c" $(id) `id` \\ ü"""
TOKEN = "lab-registry-token"

# Runs as root in the midst of the installation, as a package's own script could.
PROBE = """
for url in apt.lab.test/debian/pool/ decoy.lab.test files.lab.test/1k; do
    if curl -sm30 -o /dev/null $url; then echo ${url%%.*}; fi
done
if mountpoint -q /workspace; then echo workspace; fi
"""
HOOK = f"""
cat >/root/probe <<'END'{PROBE}END
echo 'DPkg::Pre-Invoke {{"test -e /root/reached || sh /root/probe >/root/reached"}};' >/etc/apt/apt.conf.d/probe
"""
PLANT_HOOK = """
for _ in $(seq 9000); do
    [ -e /run/provisioning.done ] && break
    builder=$(ls /var/lib/airlock/sandboxes | grep airlock-build-) &&
        incus exec --project airlock $builder -- sh -c "$1" </dev/null 2>/dev/null && break
    sleep 0.1
done
"""
SETUP = """
for url in http://apt https://pip https://npm http://decoy https://files; do
    if curl -sm30 -o /dev/null $url.lab.test; then echo ${url##*/}; fi
done >/root/setup-reached
jq -rn 'env.HOME, env.AWKWARD' >>/root/setup-ran
echo '192.0.2.1 added-by-setup' >>/etc/hosts
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
cat /etc/machine-id /usr/local/share/ca-certificates/airlock-managed-1.crt | base64 >/root/builder
sleep 600 &
"""
TWIN = {"name": "provisioning-twin", "image": "lab/debian", "overrides": {"packages": ["jq"]}, "setup": SETUP}


def closed(*packages):
    overrides = {
        "packages": ["jq", *packages],
        "network": {"allow": [{"domain": "files.lab.test"}]},
        "mountPolicy": {"createMissing": True},
    }
    return {
        "name": "provisioning-closed",
        "image": "lab/debian",
        "workspace": {"hostPath": "/srv/provisioning", "live": True},
        "env": {"AWKWARD": AWKWARD},
        "overrides": overrides,
        "setup": SETUP,
    }


def image_of(lab, name):
    """The names of its prepared image and of that image's builder, as its journal gives them."""
    created = lab.host(f"airlock logs {name} --json --query \"reason == 'created'\" | tail -n 1").json()
    return re.findall(r"airlock-\w+-\w+", created["detail"])


def in_image(lab, name, script):
    """An Incus container's files are there to be read while it is stopped."""
    root = f"/var/lib/incus/storage-pools/airlock/containers/airlock_{image_of(lab, name)[0]}/rootfs"
    return lab.host(f"cd {root} && test -s etc/passwd && {{ {script}; true; }}").stdout


def proxied(*packages):
    network = {"allowPresets": ["apt", "pypi"], "dns": {"disabled": True}}
    overrides = {"packages": list(packages), "network": network}
    return {"name": "provisioning-proxied", "image": "lab/debian", "overrides": overrides}


@pytest.fixture(scope="module")
def first_boot(lab):
    """What the world saw while the sandboxes were made, and what the play printed."""
    try:
        with lab.background("host", "bash", "-c", PLANT_HOOK, "-", HOOK), lab.watch() as seen:
            played = lab.play({"sandbox_instances": [closed(), proxied(), TWIN]})
        yield seen, played.stdout
    finally:
        lab.host("touch /run/provisioning.done")
        gone = [{"name": box["name"], "state": "absent"} for box in (closed(), proxied(), TWIN)]
        lab.play({"sandbox_instances": gone})
        lab.host("rm -rf /srv/provisioning /run/provisioning.done")
    images = lab.host("incus --project airlock list --format csv --columns n,security.protection.delete airlock-")
    assert [line for line in images.stdout.splitlines() if not line.endswith(",true")] == []


pytestmark = pytest.mark.usefixtures("first_boot")


def test_commands_run_as_a_user_who_can_sudo(lab):
    result = lab.guest("provisioning-closed", "id -un; id -u; id -g; echo $HOME; touch ~/mine; sudo -n id -u")
    assert result.output.split() == ["agent", "1000", "1000", "/home/agent", "0"]


def test_a_variable_arrives_as_written_in_commands_and_in_login_shells(lab):
    assert lab.guest("provisioning-closed", "printenv AWKWARD").stdout == AWKWARD + "\n"
    assert lab.guest("provisioning-closed", "su - agent -c 'printenv AWKWARD'", root=True).stdout == AWKWARD + "\n"


def test_packages_are_installed_behind_guard_before_any_folder_is_attached(lab, first_boot):
    assert lab.guest("provisioning-closed", "jq -n 6*7").stdout == "42\n"
    assert lab.guest("provisioning-closed", "cat /root/reached", root=True).stdout.split() == ["apt"]
    assert not first_boot[0].decoy
    assert "apt.lab.test" in lab.host(f"airlock logs {image_of(lab, 'provisioning-closed')[1]}").stdout


def test_setup_runs_once_after_the_packages_with_no_env_and_reaches_only_the_registries(lab):
    assert lab.guest("provisioning-closed", "cat /root/setup-ran", root=True).stdout.split() == ["/root", "null"]
    assert lab.guest("provisioning-closed", "cat /root/setup-reached", root=True).stdout.split() == [
        "apt",
        "pip",
        "npm",
    ]


def test_a_second_sandbox_with_the_same_software_installs_nothing_and_is_a_machine_of_its_own(lab, first_boot):
    steps = ["preparing", "installing jq", "running setup", "prepared"]
    assert re.findall(rf"\] ({'|'.join(steps)})", first_boot[1]) == steps
    names = ("provisioning-closed", "provisioning-twin")
    assert image_of(lab, names[0]) == image_of(lab, names[1])
    assert "apt.lab.test" not in lab.host("airlock logs provisioning-twin").stdout
    identities = set()
    for name in names:
        script = f"getent hosts {name} added-by-setup >&2 && uname -n && cat /etc/machine-id"
        host_name, machine_id = lab.guest(name, script).stdout.split()
        assert host_name == name
        identities.add(machine_id)
    assert len(identities) == 2


def test_an_image_holds_no_ca_machine_id_host_key_or_name(lab):
    builders = in_image(lab, "provisioning-twin", "base64 -d root/builder").splitlines()
    assert builders[1] == "-----BEGIN CERTIFICATE-----"
    patterns = f"-e '{builders[0]}' -e '{builders[5]}' -e airlock-build- -e AWKWARD="
    assert in_image(lab, "provisioning-twin", f"grep -rlF {patterns} etc home root tmp usr/local var/lib var/log") == ""
    left = "etc/machine-id etc/hostname etc/ssh/ssh_host_* var/lib/systemd/random-seed var/log/journal/*"
    assert in_image(lab, "provisioning-twin", f"find {left} -size +0") == ""
    devices = lab.host(f"incus --project airlock config device list {image_of(lab, 'provisioning-twin')[0]}")
    assert devices.stdout.split() == ["root"]


def test_a_copy_whose_caller_was_killed_is_waited_for_and_not_tripped_over(lab):
    body = {"name": "half-made", "source": {"type": "copy", "source": image_of(lab, "provisioning-twin")[0]}}
    script = f"""
import subprocess
from airlock.host import backends
subprocess.check_call(["incus", "query", "-XPOST", "-d", {json.dumps(body)!r}, "/1.0/instances?project=airlock"])
backends.named("incus").delete("half-made")
"""
    lab.host("/opt/airlock/venv/bin/python -I -", stdin=script)
    assert "half-made" not in lab.host("incus --project airlock list").stdout


def test_the_mirror_is_closed_once_the_sandbox_is_handed_over(lab):
    assert lab.guest("provisioning-closed", PROBE, root=True).stdout.split() == ["files", "workspace"]


def test_later_packages_install_under_the_sandboxes_own_policy_or_name_the_preset(lab):
    result = lab.play({"sandbox_instances": [closed("unzip"), proxied("unzip"), TWIN]}, "--tags=sandboxes", check=False)
    assert not result.ok
    assert "provisioning-closed: could not install" in result.output
    assert "needs the preset apt" in result.output
    assert lab.guest("provisioning-closed", "unzip -v", check=False).status == 127
    assert lab.guest("provisioning-proxied", "unzip -v").ok


def test_an_installation_that_was_killed_is_finished_by_the_next_run(lab):
    unpack_only = "cd /tmp && apt-get update && apt-get download less && dpkg --unpack less_*.deb && dpkg --audit"
    assert "not yet configured" in lab.guest("provisioning-proxied", unpack_only, root=True).stdout
    lab.play({"sandbox_instances": [closed(), proxied("less"), TWIN]}, "--tags=sandboxes")
    assert lab.guest("provisioning-proxied", "dpkg --audit", root=True).stdout == ""


def test_discovered_registries_work_through_sudo_and_the_proxy(lab):
    lab.guest(
        "provisioning-proxied", "sudo apt-get update && sudo apt-get install -y --no-install-recommends python3-pip"
    )
    assert "Saved" in lab.guest("provisioning-proxied", "pip download --no-deps --dest /tmp click").stdout


def test_a_private_registry_works_with_only_a_placeholder_in_the_guest(lab):
    login = {"credential": "MIRROR_TOKEN", "username": "reader"}
    registries = {
        "apt": {"urls": ["https://registry.lab.test/apt/debian"], **login},
        "pypi": {"urls": ["https://registry.lab.test/pip/simple"], **login},
    }
    sandbox = {
        "name": "provisioning-private",
        "overrides": {"packages": ["python3-pip"], "network": {"allowPresets": ["pypi"]}},
        "guard": {"l7": {"mode": "intercept", "intercept_ack": True}},
    }
    with (
        lab.watch() as seen,
        lab.sandboxes(sandbox, sandbox_registries=registries, guard_secrets={"MIRROR_TOKEN": TOKEN}),
    ):
        assert "Saved" in lab.guest("provisioning-private", "pip download --no-deps --dest /tmp click").stdout
        assert not lab.guest("provisioning-private", f"env | grep -r {TOKEN} - /etc", root=True, check=False).stdout
        search = f"grep -rlF -e {TOKEN} -e airlock-placeholder- etc home root tmp usr/local var"
        assert in_image(lab, "provisioning-private", search) == ""
    assert "registry.lab.test" in seen.questions
    assert "pip.lab.test" not in seen.questions
