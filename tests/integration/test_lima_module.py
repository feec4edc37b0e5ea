"""The lima role, and lima_instance on an ordinary VM as examples/mac uses it. Nothing here boots."""

import pytest
import yaml

from ansible_collections.airlock.sandbox.plugins.modules import lima_instance
from tests.lab.labctl.layout import CHECKOUT

NEEDS_LIMA = {"sandbox_instances": [{"name": "never-made", "backend": "lima", "image": "lab/debian"}]}
ROLES_ONLY = ("--tags=all", "--skip-tags=sandboxes")
(EXAMPLE,) = yaml.safe_load((CHECKOUT / "examples/mac/vm.yml").read_text())
CONFIG = {key: value for key, value in EXAMPLE["vars"]["mac_vm_config"].items() if key != "base"}
CONFIG |= {"images": [{"location": "/home/mac/blank.img"}]}


@pytest.fixture(scope="module", autouse=True)
def machine(lab):
    lab.command("lima", timeout=1800)
    lab.play(NEEDS_LIMA, *ROLES_ONLY)
    lab.host("useradd --create-home mac; truncate -s 1M /home/mac/blank.img")
    yield
    lab.host("userdel --force --remove mac")


def words(result):
    return " ".join(result.output.split())


def listed(lab):
    return lab.host("runuser -l mac -c \"limactl list --format='{{.Name}} {{.Status}} {{.CPUs}}'\"").stdout.strip()


def test_the_role_is_idempotent_and_a_host_with_only_lima_is_given_no_incus(lab):
    result = lab.play(NEEDS_LIMA, *ROLES_ONLY)
    assert result.recap["changed"] == 0
    assert "Look for Lima" in result.stdout
    assert "Look for Incus" not in result.stdout


def test_the_examples_in_the_documentation_run(lab, tmp_path):
    role = yaml.safe_load((CHECKOUT / "roles/lima/meta/argument_specs.yml").read_text())["argument_specs"]["main"]
    *tasks, start_vm = yaml.safe_load(role["examples"] + lima_instance.EXAMPLES)
    planned = {"check_mode": True, "register": "vm", "changed_when": "vm.steps != ['create', 'start']"}
    tasks.append(start_vm | planned | {"become": True, "become_user": "mac"})  # the lab has no image server
    (tmp_path / "examples.yml").write_text(yaml.safe_dump([{"hosts": lab.name, "gather_facts": False, "tasks": tasks}]))
    result = lab.play(playbook=tmp_path / "examples.yml")
    assert "Remove a sandbox" in result.stdout
    assert result.recap["changed"] == 0


def test_an_archive_with_another_digest_is_not_unpacked(lab):
    lab.host("mv /usr/local/bin/limactl /usr/local/bin/limactl.aside")
    try:
        result = lab.play(NEEDS_LIMA | {"lima_archive_sha256": "a" * 64}, *ROLES_ONLY, check=False)
        assert "did not match" in words(result)
        assert not lab.host("command -v limactl", check=False).ok
    finally:
        lab.host("mv /usr/local/bin/limactl.aside /usr/local/bin/limactl")


def test_macos_is_refused_as_a_host_and_told_the_way_that_works(lab):
    facts = {"ansible_facts": {"distribution": "MacOSX", "service_mgr": "launchd"}}
    result = lab.play(NEEDS_LIMA | facts, *ROLES_ONLY, check=False)
    assert not result.ok
    assert "examples/mac makes a Linux VM" in words(result)


def test_the_mac_example_makes_changes_and_removes_its_vm(lab, tmp_path):
    """The lab's host stands in for the Mac, with a blank disk as the image."""

    def run(state, config=CONFIG, **keywords):
        variables = {"mac_vm_name": "airlock", "mac_vm_state": state, "mac_vm_config": config}
        return {"vars": variables, "block": EXAMPLE["tasks"], **keywords}

    def expect(*steps):
        return {
            "ansible.builtin.assert": {"that": f"mac_vm.steps == {list(steps)} and mac_vm.changed == {bool(steps)}"}
        }

    def play(*tasks, check=True):
        book = tmp_path / "mac.yml"
        user = {"become": True, "become_user": "mac", "gather_facts": False}
        book.write_text(yaml.safe_dump([{"hosts": lab.name, **user, "tasks": list(tasks)}]))
        return lab.play({}, "--diff", playbook=book, check=check)

    smaller = CONFIG | {"cpus": 1}
    joined = "'lima-airlock' in groups.sandbox_hosts and mac_vm.ssh_config == '/home/mac/.lima/airlock/ssh.config'"
    result = play(
        *(run("started", check_mode=True), expect("create", "start")),
        *(run("stopped"), expect("create"), run("stopped"), expect()),
        *(run("stopped", smaller), expect("edit"), run("stopped", smaller), expect()),
        *(run("started", smaller, check_mode=True), expect("start"), {"ansible.builtin.assert": {"that": joined}}),
        run("stopped", smaller | {"images": []}),
        check=False,
    )
    assert "Lima cannot change the images of a VM" in words(result), result.output
    assert "cpus: 1" in result.stdout
    assert listed(lab) == "airlock Stopped 1"
    play(run("absent"), expect("delete"), run("absent"), expect())
    assert listed(lab) == ""
