"""The installed collection at work in the lab, and the examples in its documentation."""

import shutil

import pytest
import yaml

from tests.lab.driver import eventually
from tests.packaging.helpers import CHECKOUT, complaints, plugins, roles
from tests.unit.profile.test_options import INVALID, VALID, run_cases
from tests.unit.test_brief_output import PLAY, assert_is_brief

SANDBOX = {"name": "reviewer", "image": "lab/debian", "overrides": {"network": {"allow": ["files.lab.test:443"]}}}
ON_THE_CONTROLLER = [
    *("profile", "guard_policy"),
    *("allow_entry", "allow_presets", "merge_policy", "policy_hash", "size_bytes"),
]
# In an order that one sandbox can go through.
ON_A_HOST = [
    *("sandbox_info", "sandbox_exec", "sandbox_snapshot", "guard_events", "report_page", "report_summary"),
    *("guard_proposal", "guard_quarantine", "host_proxy", "incus_prerequisites", "incus_host", "guard_release"),
    *("guard_config", "incus", "guard", "watchdog", "sandbox", "incus_instance", "host_survey"),
]
# These need Lima, so tests/integration/test_lima_module.py runs them.
NOT_RUN = ["lima", "lima_instance"]


@pytest.fixture
def host(lab):
    """With no Airlock on it, so that what runs there is what the test installed."""
    lab.host("[ ! -e /usr/local/bin/airlock ] || airlock host uninstall; [ ! -e /opt/airlock ]")
    yield lab
    lab.host("! airlock status reviewer || airlock rm reviewer")


def assert_guarded(lab):
    with lab.watch() as seen:
        assert lab.guest("reviewer", "curl -fsS https://files.lab.test/1k | wc -c").stdout == "1024\n"
        assert not lab.guest("reviewer", "curl -fsS https://decoy.lab.test/", check=False).ok
    assert seen.decoy == []


def examples(controller, names):
    """Their tasks, as ansible-doc shows them."""
    texts = {}
    for kind, known in {"module": plugins("modules"), "filter": plugins("filter"), "role": roles()}.items():
        if wanted := [f"airlock.sandbox.{name}" for name in names if name in known]:
            for name, doc in controller.run("ansible-doc", "--json", "--type", kind, *wanted).json().items():
                texts[name] = (doc["entry_points"]["main"] if kind == "role" else doc)["examples"]
    # The lab has no image server, and keeps its one tarball elsewhere.
    text = "\n".join(texts[f"airlock.sandbox.{name}"] for name in names).replace("images:debian/13", "lab/debian")
    return yaml.safe_load(text.replace("/srv/images/debian.tar", "/srv/lab/image.tar"))


def test_no_plugin_or_role_is_left_out_of_the_examples_that_run():
    assert {*plugins("modules"), *plugins("filter"), *roles()} - {*NOT_RUN} == {*ON_THE_CONTROLLER, *ON_A_HOST}


def test_the_examples_that_need_no_host_run(controller):
    def document(kind, name, spec):
        return {"apiVersion": "agentctl.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    policy = yaml.safe_load((CHECKOUT / "examples/policies/explicit.yml").read_text())
    controller.write("policy.yml", policy)
    controller.write("policies/reviewer.yml", policy)
    controller.write("profiles/team.yml", document("Profile", "team", {"network": {"allow": ["team.example"]}}))
    controller.write("specs/reviewer.yaml", document("Spec", "reviewer", {"image": "lab/debian"}))
    results = {"debug": {"msg": ["{{ merged.policy.network.allow }}", "{{ compiled.resolver.names }}"]}}
    tasks = [*examples(controller, ON_THE_CONTROLLER), results]
    playbook = controller.write("local.yml", [{"hosts": "sandbox_hosts", "gather_facts": False, "tasks": tasks}])

    done = controller.play(playbook, {})

    assert (done.recap["ok"], complaints(done)) == (len(tasks), [])
    assert all(text in done.stdout for text in ("team.example", "api.anthropic.com", "1610612736", "8GiB"))


def test_the_installed_actions_check_their_options(controller, tmp_path):
    def ansible_playbook(*arguments):
        return controller.run("ansible-playbook", *arguments).output

    results = run_cases(ansible_playbook, tmp_path, controller.collection)

    assert [case for case in VALID if results[case]["failed"]] == []
    assert [case for case, (*_, cause) in INVALID.items() if cause not in results[case]["msg"]] == []
    assert ["reached_host" in results[case] for case in ("false as text", "true as text")] == [True, False]


def test_the_tarball_makes_a_working_sandbox_on_the_oldest_ansible(oldest, host):
    done = oldest.play("airlock.sandbox.site", {"sandbox_instances": [SANDBOX]})

    assert complaints(done) == []
    assert_guarded(host)


def test_a_git_url_makes_a_working_sandbox_on_the_newest_ansible_and_the_examples_run_on_it(newest, host):
    quick = {"ANSIBLE_PIPELINING": "true"}
    done = newest.play("airlock.sandbox.site", {"sandbox_instances": [SANDBOX]}, env=quick)
    assert complaints(done) == []
    assert_guarded(host)

    host.guest("reviewer", """curl -fsS guard.internal/proposals -d '{"allow": ["other.lab.test"], "reason": "x"}'""")
    (proposal,) = eventually(lambda: host.host("airlock proposals reviewer --json").json())
    shutil.copy(newest.collection / "roles/guard/files/requirements.txt", newest.home)
    play = {"hosts": "sandbox_hosts", "become": True, "gather_facts": False, "tasks": examples(newest, ON_A_HOST)}
    before = host.host("airlock audit reviewer --json").json()["seq"]
    variables = {"sandbox_proposal": proposal["id"], "vault_anthropic_key": "lab-model-key"}

    done = newest.play(newest.write("examples.yml", [play]), variables, env=quick)

    assert complaints(done) == []
    journal = host.host(f"airlock logs reviewer --after={before}").stdout
    assert all(text in journal for text in (proposal["id"], "It uploads more than its task needs", "released"))
    assert "reviewer" in (newest.home / "report.html").read_text()
    assert "reviewer" not in host.host("airlock list").stdout


def test_the_brief_output_says_a_mistake_once(controller):
    settings = {"ANSIBLE_STDOUT_CALLBACK": "airlock.sandbox.brief"}
    play = controller.write("play.yml", [PLAY])
    assert_is_brief(controller.run("ansible-playbook", "--inventory=one,two", play, env=settings, check=False).output)


def test_a_missing_key_is_named_before_anything_is_installed(newest, host):
    host.host("rm -rf /var/lib/airlock")
    played = newest.play("airlock.sandbox.site", {"sandbox_instances": [SANDBOX | {"agent": "claude"}]}, check=False)
    assert "reviewer: no value for ANTHROPIC_API_KEY" in played.output
    assert not played.ok
    assert not host.host("test -e /opt/airlock", check=False).ok
