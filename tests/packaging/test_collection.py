"""What Galaxy, ansible-doc and ansible-builder make of the collection."""

import json
import tarfile

import yaml

from tests.packaging.helpers import CHECKOUT, Controller, complaints, plugins, roles


def test_galaxy_importer_accepts_the_tarball(tools, tarball):
    # `make lint` runs ansible-lint, whose findings the importer only repeats as warnings.
    config = tools.home.parent / "importer.cfg"
    config.write_text("[galaxy-importer]\nRUN_ANSIBLE_LINT = False\n")
    log = tools.run("python", "-m", "galaxy_importer.main", tarball, env={"GALAXY_IMPORTER_CONFIG": str(config)}).output
    assert [line for line in log.splitlines() if line.startswith(("ERROR", "WARNING"))] == []
    contents = json.loads((tools.home / "importer_result.json").read_text())["contents"]
    assert {*plugins("modules"), *plugins("filter"), *roles()} <= {each["name"] for each in contents}


def test_the_tarball_holds_the_host_code_and_nothing_of_development(tarball):
    with tarfile.open(tarball) as archive:
        members = archive.getmembers()
    names = {member.name for member in members}
    assert {"src/airlock/__main__.py", "roles/guard/files/requirements.txt"} <= names
    assert not {name.split("/")[0] for name in names} & {"tests", "collections", ".venv", ".git", "ansible.cfg"}
    assert [member.name for member in members if member.issym() or member.name.endswith(".pyc")] == []


def test_the_controllers_have_only_ansible_core_and_what_it_needs(controller):
    unneeded = controller.run("pip", "list", "--not-required", "--format=json", "--disable-pip-version-check").json()
    assert {each["name"] for each in unneeded} - {"pip", "setuptools"} == {"ansible-core"}


def test_the_oldest_controller_is_the_oldest_that_the_collection_accepts(oldest):
    floor = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["requires_ansible"]
    assert f"[core {floor.removeprefix('>=').removesuffix('0')}" in oldest.run("ansible", "--version").stdout


def test_every_plugin_and_role_renders_in_ansible_doc(controller):
    for kind, names in {"module": plugins("modules"), "filter": plugins("filter"), "role": roles()}.items():
        shown = controller.run("ansible-doc", "--type", kind, *(f"airlock.sandbox.{name}" for name in names))
        assert complaints(shown) == []
        assert [name for name in names if f"airlock.sandbox.{name}" not in shown.stdout] == []


def test_antsibull_docs_finds_no_fault(tools, oldest):
    strict = ["--plugin-docs", "--validate-collection-refs=self", "--no-skip-rstcheck"]
    assert tools.run("antsibull-docs", "lint-collection-docs", *strict, oldest.collection).stdout == ""


def test_ansible_builder_makes_a_context_from_which_the_whole_collection_installs(tools, repository, oldest, homes):
    context = tools.home / "context"
    tools.run("ansible-builder", "create", "--context", context, "--output-filename=Containerfile", cwd=repository)
    assert "ansible-galaxy collection install" in (context / "Containerfile").read_text()

    # The image's own steps, as far as they go without a container engine.
    image = Controller("core-oldest", homes / "image")
    image.run("ansible-galaxy", "collection", "install", "--offline", "-r", "requirements.yml", cwd=context / "_build")
    for folder in ("meta", "playbooks", "plugins", "roles", "src"):
        assert files(image.collection / folder) == files(oldest.collection / folder)
    needs = tools.run("ansible-builder", "introspect", image.collection.parents[2]).stdout
    assert "openssh-clients" in needs


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
