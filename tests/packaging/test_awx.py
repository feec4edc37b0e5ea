"""Each AWX template's playbook, run from a project copy with an injected environment and survey answers."""

import dataclasses
import json

import pytest

from tests.lab.driver import eventually
from tests.packaging.helpers import Controller
from tests.packaging.launcher import USER, Awx

NAME = "awx-coder"
FOLDER = "/srv/awx-app"
KEY = "lab-model-key"
MODEL = {"host": "api.anthropic.com", "methods": ["POST"], "paths": ["/v1/messages"], "credential": "model"}
SANDBOX = {
    "name": NAME,
    "image": "lab/debian",
    "workspace": FOLDER,
    "guard": {
        "policy_template": "model_plus_allowlist",
        "allowlist": ["files.lab.test:443"],
        "model_endpoint": MODEL,
        "credentials": [{"name": "model", "from_env": "ANTHROPIC_API_KEY"}],
    },
}
ASK_THE_MODEL = """curl -sS https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}'"""


@pytest.fixture(scope="module")
def awx(lab, tools, repository, homes):
    variables = {"sandbox_instances": [SANDBOX], "guard_secret_env": ["ANTHROPIC_API_KEY"]}
    git = f"{FOLDER}/.git"  # an empty repository, since the host may have no git yet
    lab.host(f"rm -rf {FOLDER}; mkdir -p {git}/objects {git}/refs; echo ref: refs/heads/main > {git}/HEAD")
    yield Awx(tools, Controller("core-oldest", homes / "awx"), repository, variables)
    lab.host(f"! airlock status {NAME} || airlock rm {NAME}; rm -r {FOLDER}")


def succeeded(job):
    assert job.ok, job.output
    return job


@pytest.fixture(scope="module")
def first(awx, lab):
    """The plan, whether the sandbox was there after it, and the apply."""
    plan = succeeded(awx.launch("Airlock plan", keys={"anthropic": KEY}))
    there = lab.host(f"airlock status {NAME}", check=False).ok
    return plan, there, succeeded(awx.launch("Airlock apply", keys={"anthropic": KEY}))


def status(lab):
    return lab.host(f"airlock status {NAME} --json").json()


def test_plan_publishes_what_would_change_and_changes_nothing(first, lab):
    plan, there, _ = first
    (result,) = plan.artifacts["airlock_plan"]
    assert (result["host"], result["changed"], there) == (lab.name, True, False)
    assert any("files.lab.test" in line for line in result["policies"][NAME]["lines"])
    assert "files.lab.test" in plan.output


def test_apply_brokers_the_injected_key_and_no_job_keeps_it(first, lab):
    plan, _, apply = first
    (result,) = apply.artifacts["airlock_applied"]
    assert (result["changed"], result["policies"][NAME]["hash"]) == (True, status(lab)["hash"])
    assert "Hello from the lab" in lab.guest(NAME, ASK_THE_MODEL).stdout
    assert KEY not in plan.stored + apply.stored + lab.guest(NAME, "env").stdout


def test_a_blank_credential_keeps_the_stored_key(first, awx, lab):
    (result,) = succeeded(awx.launch("Airlock apply", {"sandbox_rebuild": ""})).artifacts["airlock_applied"]
    assert result["changed"] is False
    assert "Hello from the lab" in lab.guest(NAME, ASK_THE_MODEL).stdout


def test_the_survey_names_the_sandboxes_that_may_be_rebuilt(first, awx):
    edited = awx.host_variables | {"sandbox_instances": [SANDBOX | {"image": "local:lab/debian"}]}
    awx = dataclasses.replace(awx, host_variables=edited)
    refused = awx.launch("Airlock plan")
    assert not refused.ok and "sandbox_recreate" in refused.output
    succeeded(awx.launch("Airlock plan", {"sandbox_rebuild": f"another, {NAME}"}))


def test_fetch_brings_the_work_to_the_owners_checkout_and_publishes_none_of_the_guests_words(first, awx, lab):
    lab.guest(NAME, "git checkout -qb '{{guest}}' && git commit -q --allow-empty -m work && echo done > result")
    (result,) = succeeded(awx.launch("Airlock fetch", {"sandbox_name": NAME})).artifacts["airlock_fetched"]
    commit = result.pop("commit")
    assert result == {"host": lab.name, "sandbox": NAME, "repository": FOLDER, "ref": f"airlock/{NAME}"}
    assert lab.host(f"git -C {FOLDER} show {commit}:result {result['ref']}:result").stdout.startswith("done\n")
    assert "No host that answered has work" in awx.launch("Airlock fetch", {"sandbox_name": "mistyped"}).output


def test_the_workflow_reports_a_proposal_and_grants_it_only_after_the_approval(first, awx, lab):
    def reaches():
        return lab.guest(NAME, "curl -fsS https://other.lab.test/1k", check=False).ok

    asked = json.dumps({"allow": ["other.lab.test:443"], "reason": "the guest's own words"})
    lab.guest(NAME, "curl -fsS guard.internal/proposals --data-binary @-", stdin=asked)
    (proposal,) = eventually(lambda: lab.host(f"airlock proposals {NAME} --json").json())
    steps = awx.workflow("Airlock review", {"sandbox_proposal": proposal["id"]})

    report = next(steps)
    waiting = {"host": lab.name, "sandbox": NAME, "id": proposal["id"], "entries": ["other.lab.test:443"]}
    assert report.artifacts["airlock_report"]["proposals"] == [waiting]
    assert proposal["id"] in report.output and "own words" not in json.dumps(report.artifacts)
    assert next(steps) is None and not reaches()

    (approve,) = steps
    decision = approve.artifacts["airlock_decision"]
    assert (decision["state"], bool(decision["expires"])) == ("approved", True)
    assert eventually(reaches)
    assert lab.host(f"airlock proposals {NAME} --json").json()[0]["decided_by"] == USER


def test_quarantine_and_release_take_the_surveys_sandbox_and_the_report_shows_it(first, awx, lab):
    imposed = succeeded(awx.launch("Airlock quarantine", {"sandbox_name": NAME, "sandbox_reason": "A drill"}))
    try:
        (incident,) = imposed.artifacts["airlock_quarantined"]
        assert status(lab)["state"] == "quarantined"
        assert "A drill" in lab.host(f"cat {incident['report']}").stdout
        report = succeeded(awx.launch("Airlock report", {"sandbox_report_host": lab.name}))
        (row,) = (row for row in report.artifacts["airlock_report"]["sandboxes"] if row["sandbox"] == NAME)
        assert (row["state"], row["journal_intact"]) == ("quarantined", True)
        assert "A drill" in lab.host("cat ~/airlock-report.html && rm ~/airlock-report.html").stdout
    finally:
        lifted = succeeded(awx.launch("Airlock release", {"sandbox_name": NAME}))
    assert lifted.artifacts["airlock_released"] == [{"host": lab.name, "sandbox": NAME, "state": "open"}]
    assert "Hello from the lab" in lab.guest(NAME, ASK_THE_MODEL).stdout
