"""docs/guides/awx-fleet.md. The lab host is the workstation and agents1, and the next lab host is agents2.

AWX is stood in for: awx_api.py answers its client, and tests/packaging/launcher.py runs its jobs.
"""

import json
import re
import shlex
from dataclasses import dataclass

import pytest
import yaml

from tests.guides.people import KEY, LAB_VARIABLES, accounts, as_user, give_clone, reaches, shells
from tests.lab.driver import Lab
from tests.lab.labctl import hosts, steps
from tests.lab.labctl.layout import CHECKOUT, LAB
from tests.lab.page import blocks
from tests.lab.reader import LONG, PASSWORD, Reader
from tests.packaging.helpers import Controller, definitions
from tests.packaging.launcher import Awx

pytestmark = pytest.mark.timeout(LONG)

PAGE = "docs/guides/awx-fleet.md"
PORT, TOKEN = 8013, "lab-awx-token"
API = f"http://127.0.0.1:{PORT}"
STAND_INS = {"https://awx.example.com": API, "your-token": TOKEN}
TEMPLATES = {each["name"]: each for kind in ("job_templates", "workflow_job_templates") for each in definitions()[kind]}
OWN_COPY = """
git init --quiet --bare --initial-branch=main copy.git && cd airlock && git init --quiet --initial-branch=main
git add . && git commit --quiet --message=Copy && git remote add origin ~/copy.git && git push --quiet -u origin main
"""


@dataclass(frozen=True)
class Fleet(Awx):
    """Behind the prompt `Launch:`. Its `host_variables` say, for each host, what the machine credential would."""

    def inventories(self, folder):
        """A source in the project is exported by ansible-inventory, and a job gets only that."""
        export = ("--inventory=inventory/hosts.yml", "--list", "--export", "--yaml", f"--output={folder}/source.yml")
        self.ansible.run("ansible-inventory", *export, cwd=self.project)
        (folder / "hosts.json").write_text(json.dumps({"sandbox_hosts": {"hosts": self.host_variables}}))
        return [folder / "source.yml", folder / "hosts.json"]

    def run(self, line, said):
        name, _, given = line.removesuffix(")").partition(" (")
        asked = {each["question_name"]: each["variable"] for each in TEMPLATES[name]["related"]["survey_spec"]["spec"]}
        answers = {asked[question]: answer for question, answer in re.findall(r"(\w[^:]*): ([^;]+)", given)}
        is_job = "playbook" in TEMPLATES[name]
        jobs = [self.launch(name, answers, keys={"anthropic": KEY})] if is_job else self.workflow(name, answers)
        ran = list(filter(None, jobs))
        assert not any(KEY in job.stored for job in ran)
        return all(job.ok for job in ran), "".join(job.output for job in ran)


@pytest.fixture(scope="module")
def second(lab):
    second = Lab(f"host{int(lab.name.removeprefix('host')) + 1}")
    second.command("copy", lab.name)
    lab.command("up")
    yield second
    second.command("rm")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def guide(lab, second, tools, homes, project):
    servers = {"agents1": lab, "agents2": second}
    machine = {"ansible_user": "ops", "ansible_become_password": PASSWORD, "ansible_ssh_executable": f"{LAB}/ssh"}
    machine["ansible_ssh_transfer_method"] = "piped"
    connections = {name: machine | {"ansible_host": server.address} for name, server in servers.items()}
    fleet = Fleet(tools, Controller("core-oldest", homes / "awx"), project, connections)
    (printed,) = (yaml.safe_load(block.text) for block in blocks(PAGE) if "guard_boundary" in block.text)
    variables = LAB_VARIABLES | {"guard_boundary": printed["guard_boundary"] | LAB_VARIABLES["guard_boundary"]}
    with accounts(lab, ops="sudo"), accounts(second, ops="sudo"):
        for server in servers.values():
            server.host("cp -r ~/.ssh ~ops && chown -R ops: ~ops/.ssh")
        give_clone(lab, "ops", dict.fromkeys(servers, variables))
        as_user(lab, "ops", OWN_COPY)
        with shells(lab, "ops") as (own,), shells(second, "ops") as (remote,):
            own.run("cd airlock")
            yield Reader(blocks(PAGE), {"$": own, "ops@agents2$": remote, "Launch:": fleet}, STAND_INS)


@pytest.fixture(scope="module")
def api(guide, lab):
    """It runs on the awxkit that the guide installs."""
    guide.follow("Install AWX's client")
    for source in (CHECKOUT / "tests/packaging/awxkit_import.py", CHECKOUT / "tests/guides/awx_api.py"):
        as_user(lab, "ops", f"cat > {source.name}", stdin=source.read_text())

    def call(resource, **posted):
        body = f"--data {shlex.quote(json.dumps(posted))}" if posted else ""
        return lab.host(f"curl -fsS --oauth2-bearer {TOKEN} {API}/api/v2/{resource}/ {body}").json()

    with lab.background("host", "runuser", "-l", "ops", "-c", f"awx/bin/python awx_api.py {PORT} {TOKEN}") as server:
        assert server.stdout.readline() == "ready\n"
        yield call
        server.communicate(timeout=60)


def test_the_inventory_reaches_the_project(guide, lab, project):
    guide.follow("Describe the fleet")
    archive = hosts.selected(lab.name).command("runuser", "-l", "ops", "-c", "git -C copy.git archive main")
    steps.run("sh", "-c", f"{shlex.join(archive)} | tar --extract", cwd=project)
    assert "agents2" in (project / "inventory/hosts.yml").read_text()


def test_the_real_client_imports_every_template_given_what_the_table_names(guide, api):
    guide.follow("Set up AWX")
    kinds = {each["name"]: each["id"] for each in api("credential_types")["results"]}
    (default,) = api("organizations")["results"]
    for kind, name in re.findall(r"^\| ([\w ]+) \| `(.+?)` \|", (CHECKOUT / PAGE).read_text(), re.MULTILINE):
        resource = {"Project": "projects", "Inventory": "inventories"}.get(kind, "credentials")
        typed = {"credential_type": kinds[kind.removesuffix(" credential")]} if resource == "credentials" else {}
        api(resource, name=name, organization=default["id"], **typed)
    guide.follow("Import the job templates")
    imported = api("job_templates")["results"] + api("workflow_job_templates")["results"]
    assert {each["name"] for each in imported} == TEMPLATES.keys()


def test_each_server_has_its_sandbox_which_reaches_the_model_with_a_placeholder(guide, lab, second):
    guide.follow("Plan, then apply")
    ask = """curl -sS https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}'; env"""
    for server, name in ((lab, "reviewer"), (second, "builder")):
        assert [each["name"] for each in server.host("airlock list --json").json()] == [name]
        answer = server.guest(name, ask).stdout
        assert "Hello from the lab" in answer and KEY not in answer


def test_the_workflow_opens_the_site_for_that_sandbox_alone(guide, lab, second):
    assert not reaches(second, "builder")
    guide.follow("Approve a request")
    assert reaches(second, "builder") and not reaches(lab, "reviewer")


def test_a_quarantine_is_lifted_and_every_block_was_run(guide, second):
    guide.follow("Stop an agent")
    assert reaches(second, "builder") and guide.unread == []
