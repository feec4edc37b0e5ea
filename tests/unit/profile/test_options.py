"""Every action checks its options against its documentation.

All cases run in one real ansible-playbook, which tests/packaging repeats on the installed collection. The host is this
machine, with a script in place of its Python, so a module is sent but never runs.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

SECRET = "c2stbmV2ZXItcHJpbnRlZA"
BOX = {"name": "box", "image": "lab/debian"}
PYTHON = """#!/bin/sh
cat > /dev/null
echo '{"outcomes": [], "reached_host": true}'
"""
# Given as `-e dry=false`, so each value is text.
EXTRA_VARS = f"dry=false wet=true names=a,b token={SECRET}"
VALID = {
    "false as text": ("guard_config", {"sandboxes": [BOX], "validate_only": "{{ dry }}"}),
    "true as text": ("guard_config", {"sandboxes": [BOX], "validate_only": "{{ wet }}"}),
    "list as text": ("guard_config", {"sandboxes": [], "recreate": "{{ names }}", "validate_only": True}),
    "nulls": ("guard_config", {"sandboxes": [], "boundary": None, "recreate": None, "validate_only": None}),
    "document": ("profile", {"overrides": {"mounts": [{"hostPath": "/srv/$HOME,a=b"}]}}),
    "default": ("guard_policy", {"agent": "claude"}),
    "vm": ("lima_instance", {"name": "vm", "state": "absent"}),
    "lima sandboxes": ("lima_instance", {"sandboxes": []}),
}
INVALID = {
    "no sandboxes": ("guard_config", {"validate_only": True}, "missing required arguments: sandboxes"),
    "null sandboxes": ("incus_instance", {"sandboxes": None}, "missing required arguments: sandboxes"),
    "no requirements": ("guard_release", {}, "missing required arguments: requirements"),
    "unknown option": ("guard_config", {"sandboxes": [], "validate": True}, "unknown option: validate. Supported"),
    "not a boolean": ("guard_config", {"sandboxes": [], "validate_only": "flase"}, "'flase' is not a valid boolean"),
    "not a choice": ("guard_policy", {"agent": "clyde"}, "value of agent must be one of: claude, codex"),
    "not text": ("incus_instance", {"sandboxes": [], "owner": ["me"]}, "argument 'owner' is of type"),
    "spec and profiles": ("profile", {"spec": "a.yml", "profiles": ["default"]}, "mutually exclusive: spec|profiles"),
    "vm and sandboxes": ("lima_instance", {"name": "vm", "sandboxes": []}, "mutually exclusive: name|sandboxes"),
    "vm with an owner": ("lima_instance", {"name": "vm", "owner": "me"}, "mutually exclusive: name|owner"),
    "state of sandboxes": ("lima_instance", {"sandboxes": [], "state": "absent"}, "exclusive: state|sandboxes"),
    "neither": ("lima_instance", {}, "one of the following is required: name, sandboxes"),
    "text in a document": (
        "guard_config",
        {"sandboxes": [BOX | {"force": "{{ dry }}"}]},
        "sandbox_instances[0].force: must be true or false, not text",
    ),
    "secret as secrets": ("guard_config", {"sandboxes": [], "secrets": "{{ token }}=="}, "argument 'secrets'"),
    "secret as sandbox": ("guard_config", {"sandboxes": ["{{ token }}=="]}, "option 'sandboxes'"),
    "secrets as names": ("guard_config", {"sandboxes": [], "secret_env": [{"KEY": "{{ token }}"}]}, "'secret_env'"),
    "secret as name": ("guard_config", {"sandboxes": [], "secret_env": "KEY={{ token }}"}, "guard_secret_env[0]"),
    "secret in a lone sandbox": (
        "incus_instance",
        {"sandboxes": BOX | {"secrets": {"KEY": "{{ token }}"}}},
        "argument 'sandboxes'",
    ),
}
# The roles' variables, which Ansible checks against argument_specs.yml but does not convert.
ROLE_TASKS = [
    {"include_vars": {"file": "{{ roles }}/incus/vars/main.yml"}},
    {"set_fact": {"packages": "{{ incus_packages }}"}, "vars": {"incus_pool_driver": "dir"}},
    {"import_role": {"name": "airlock.sandbox.sandbox", "tasks_from": "validate"}, "vars": {"sandbox_instances": None}},
]


def run_cases(ansible_playbook, folder, collection):
    """Each case's result, by name. `ansible_playbook` takes arguments, and returns all that was printed."""
    (folder / "python").write_text(PYTHON)
    (folder / "python").chmod(0o755)
    cases = VALID | INVALID
    tasks = [
        {"name": name, f"airlock.sandbox.{module}": options, "register": f"case{index}", "ignore_errors": True}
        for index, (name, (module, options, *_)) in enumerate(cases.items())
    ]
    registered = ", ".join(f"{name!r}: case{index}" for index, name in enumerate(cases))
    content = "{{ dict({" + registered + "}, packages=packages) | to_json }}"
    save = {
        "copy": {"dest": f"{folder}/results.json", "content": content},
        "vars": {"ansible_python_interpreter": "{{ ansible_playbook_python }}"},
    }
    variables = {
        "ansible_python_interpreter": f"{folder}/python",
        "ansible_pipelining": True,
        "ansible_facts": {"distribution": "Debian", "apparmor": {"status": "disabled"}},
        "roles": f"{collection}/roles",
    }
    play = {"hosts": "all", "gather_facts": False, "vars": variables, "tasks": [*tasks, *ROLE_TASKS, save]}
    (folder / "play.yml").write_text(yaml.safe_dump([play], sort_keys=False))
    extra = f"--extra-vars={EXTRA_VARS} incus_virtual_machines=false"
    output = ansible_playbook("--inventory=localhost,", "--connection=local", extra, folder / "play.yml")
    text = (folder / "results.json").read_text()
    assert SECRET not in output + text
    return json.loads(text)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, checkout = tmp_path_factory.mktemp("options"), Path(__file__).parents[3]

    def ansible_playbook(*arguments):
        env = os.environ | {"ANSIBLE_CONFIG": str(checkout / "ansible.cfg"), "ANSIBLE_HOME": str(folder)}
        command = [sys.executable, "-m", "ansible", "playbook", *arguments]
        done = subprocess.run(command, env=env, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run_cases(ansible_playbook, folder, checkout)


@pytest.mark.parametrize("case", VALID)
def test_valid_options_pass(results, case):
    assert not results[case]["failed"], results[case]


@pytest.mark.parametrize("case", INVALID)
def test_invalid_options_fail_with_the_cause_and_reach_no_host(results, case):
    result = results[case]
    assert result["failed"] and "reached_host" not in result
    assert INVALID[case][2] in result["msg"]
    assert [error["message"] in result["msg"] for error in result["errors"]] == [True]


def test_validate_only_given_as_text_means_what_it_says(results):
    assert results["false as text"]["reached_host"]
    assert "reached_host" not in results["true as text"]


def test_an_option_that_is_null_or_left_out_has_its_default(results):
    assert results["nulls"]["reached_host"]
    assert [binding["from_env"] for binding in results["default"]["bindings"]] == ["ANTHROPIC_API_KEY"]


def test_nothing_in_a_document_is_converted(results):
    assert results["document"]["policy"]["mounts"][0]["hostPath"] == "/srv/$HOME,a=b"


def test_guard_policy_returns_both_of_its_lists_with_every_failure(results):
    assert results["not a choice"]["contradictions"] == []


def test_a_roles_boolean_given_as_text_means_what_it_says(results):
    assert results["packages"] == ["incus-base", "incus-client"]
