"""Launches the templates of examples/awx through ansible-runner, with what AWX would hand it."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jinja2
import yaml

from tests.packaging.helpers import INVENTORY, Controller, definitions

USER = "launcher"


@dataclass(frozen=True)
class Job:
    ok: bool
    output: str
    artifacts: dict  # what set_stats published
    stored: str  # every event, as AWX would keep it


def named(resource, name):
    (asset,) = (asset for asset in definitions()[resource] if asset["name"] == name)
    return asset


def survey(template, answers):
    questions = template["related"]["survey_spec"]["spec"]
    assert answers.keys() <= {question["variable"] for question in questions}
    return {question["variable"]: question["default"] for question in questions if "default" in question} | answers


def injected(template, inputs):
    """The environment that its credentials give. A blank field becomes an empty string."""
    kind = named("credential_types", "Airlock model keys")
    if kind["natural_key"] not in (each["credential_type"] for each in template["related"]["credentials"]):
        return {}
    fields = {field["id"]: "" for field in kind["inputs"]["fields"]} | inputs
    render = jinja2.Environment(undefined=jinja2.StrictUndefined).from_string
    return {variable: render(text).render(fields) for variable, text in kind["injectors"]["env"].items()}


@dataclass(frozen=True)
class Awx:
    tools: Controller  # has ansible-runner
    ansible: Controller  # has ansible-playbook, and no collection
    project: Path
    host_variables: dict

    def inventories(self, folder):
        """Those of the job in that folder."""
        hosts = {os.environ.get("LAB_HOST", "host1"): self.host_variables}
        (folder / "hosts.json").write_text(json.dumps({"sandbox_hosts": {"hosts": hosts}}))
        return [INVENTORY, folder / "hosts.json"]

    def launch(self, name, answers=None, *, keys=None, inherited=None):
        template = named("job_templates", name)
        folder = Path(tempfile.mkdtemp(dir=self.tools.home.parent))
        shutil.copytree(self.project, folder / "project", symlinks=True, ignore=shutil.ignore_patterns(".git"))
        variables = yaml.safe_load(template.get("extra_vars", "{}")) | survey(template, answers or {})
        settings = {
            "extravars": json.dumps(variables | (inherited or {}) | {"awx_user_name": USER}),
            "cmdline": " ".join(f"--inventory {path}" for path in self.inventories(folder)),
            "envvars": json.dumps(injected(template, keys or {})),
        }
        settings["cmdline"] += " --diff" if template.get("diff_mode") else ""
        (folder / "env").mkdir()
        for setting, text in settings.items():
            (folder / "env" / setting).write_text(text)
        environment = {
            "PATH": f"{self.ansible.bin}:/usr/bin:/bin:/usr/sbin:/sbin",
            # AWX puts its own folder before what the project's ansible.cfg names.
            "ANSIBLE_COLLECTIONS_PATH": f"{folder}/requirements_collections:collections",
            "ANSIBLE_NOCOLOR": "1",
        }
        arguments = ["run", folder, "--playbook", template["playbook"], "--ident=job"]
        done = self.tools.run("ansible-runner", *arguments, env=environment, check=False)
        stored = [path.read_text() for path in (folder / "artifacts/job/job_events").glob("*.json")]
        stats = [event["event_data"] for event in map(json.loads, stored) if event["event"] == "playbook_on_stats"]
        return Job(done.ok, done.output, stats[0]["artifact_data"] if stats else {}, "\n".join(stored))

    def workflow(self, name, answers):
        """Yields each job, and None at an approval: to go on is to approve. Artifacts pass down the chain."""
        workflow = named("workflow_job_templates", name)
        nodes = {node["identifier"]: node for node in workflow["related"]["workflow_nodes"]}
        after = {key: node.get("related", {}).get("success_nodes", []) for key, node in nodes.items()}
        waiting = list(nodes.keys() - {child["identifier"] for children in after.values() for child in children})
        artifacts = {}
        while waiting:
            (key,) = waiting
            if template := nodes[key].get("unified_job_template"):
                job = self.launch(template["name"], inherited=artifacts | survey(workflow, answers))
                assert job.ok, job.output
                artifacts |= job.artifacts
                yield job
            else:
                yield None
            waiting = [child["identifier"] for child in after[key]]
