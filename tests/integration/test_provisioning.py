"""The guest's user, environment, packages and registries."""

import pytest

from tests.lab.driver import eventually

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
    incus exec --project airlock provisioning-closed -- sh -c "$1" </dev/null 2>/dev/null && break
    sleep 0.1
done
"""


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
    }


def proxied(*packages):
    network = {"allowPresets": ["apt", "pypi"], "dns": {"disabled": True}}
    overrides = {"packages": list(packages), "network": network}
    return {"name": "provisioning-proxied", "image": "lab/debian", "overrides": overrides}


@pytest.fixture(scope="module")
def first_boot(lab):
    """What the world saw while the sandboxes were made."""
    try:
        with lab.background("host", "bash", "-c", PLANT_HOOK, "-", HOOK), lab.watch() as seen:
            lab.play({"sandbox_instances": [closed(), proxied()]})
        yield seen
    finally:
        lab.host("touch /run/provisioning.done")
        lab.play({"sandbox_instances": [{"name": box["name"], "state": "absent"} for box in (closed(), proxied())]})
        lab.host("rm -rf /srv/provisioning /run/provisioning.done")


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
    assert not first_boot.decoy
    assert eventually(lambda: "apt.lab.test" in lab.host("airlock logs provisioning-closed").stdout)


def test_the_mirror_is_closed_once_the_sandbox_is_handed_over(lab):
    assert lab.guest("provisioning-closed", PROBE, root=True).stdout.split() == ["files", "workspace"]


def test_later_packages_install_under_the_sandboxes_own_policy_or_name_the_preset(lab):
    result = lab.play({"sandbox_instances": [closed("unzip"), proxied("unzip")]}, "--tags=sandboxes", check=False)
    assert not result.ok
    assert "provisioning-closed: could not install" in result.output
    assert "needs the preset apt" in result.output
    assert lab.guest("provisioning-closed", "unzip -v", check=False).status == 127
    assert lab.guest("provisioning-proxied", "unzip -v").ok


def test_an_installation_that_was_killed_is_finished_by_the_next_run(lab):
    unpack_only = "cd /tmp && apt-get update && apt-get download less && dpkg --unpack less_*.deb && dpkg --audit"
    assert "not yet configured" in lab.guest("provisioning-proxied", unpack_only, root=True).stdout
    lab.play({"sandbox_instances": [closed(), proxied("less")]}, "--tags=sandboxes")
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
    assert "registry.lab.test" in seen.questions
    assert "pip.lab.test" not in seen.questions
