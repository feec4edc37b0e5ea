"""The module guard_policy through real Ansible. It runs on the controller, so this needs no lab."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.unit.policy import reference

ROOT = Path(__file__).parents[2]
PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  vars: {ansible_python_interpreter: "{{ ansible_playbook_python }}"}
  tasks:
    - airlock.sandbox.guard_policy: {guard: {policy: policy.yml}}
      register: compiled
    - airlock.sandbox.guard_policy:
        guard: {policy: policy.yml}
        network: {allow: ["other.example:443"]}
        boundary: {limits: {requests_per_minute: 30}}
      register: contradictory
      ignore_errors: true
    - airlock.sandbox.guard_policy: {guard: {policy_templat: no_network}}
      register: unreadable
      ignore_errors: true
    - ansible.builtin.copy:
        dest: "{{ playbook_dir }}/results.json"
        content: "{{ [compiled, contradictory, unreadable, compiled.policy | airlock.sandbox.policy_hash] | to_json }}"
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard_policy")
    (folder / "policy.yml").write_text(reference.POLICY)
    (folder / "play.yml").write_text(PLAYBOOK)
    command = [sys.executable, "-m", "ansible", "playbook", "--inventory=localhost,", "--connection=local"]
    done = subprocess.run([*command, folder / "play.yml"], cwd=ROOT, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "results.json").read_text())


def test_it_compiles_a_policy_file_and_its_result_reads_back_to_the_same_hash(results):
    compiled, _, _, hash_of_result = results
    assert (compiled["changed"], compiled["hash"]) == (False, hash_of_result)
    assert "table inet airlock" in compiled["nftables"]
    assert compiled["resolver"]["names"] == ["api.model.example", "guard.internal"]
    assert [route["mode"] for route in compiled["routes"]] == ["broker"]
    assert [binding["from_env"] for binding in compiled["bindings"]] == ["MODEL_API_KEY"]
    assert "host_not_allowed" in compiled["reasons"]


def test_it_fails_with_every_contradiction(results):
    assert [(found["kind"], found["counterexample"]) for found in results[1]["contradictions"]] == [
        ("profile_not_covered", "connect to other.example:443"),
        ("limit_above_boundary", "requests_per_minute: 60"),
    ]


def test_it_fails_with_the_field_that_it_cannot_read(results):
    assert [error["field"] for error in results[2]["errors"]] == ["guard.policy_templat"]
