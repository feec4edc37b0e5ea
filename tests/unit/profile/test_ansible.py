"""The module and the filters in one real run of ansible-playbook."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.canonical import policy_hash
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.policy import GuardPolicy
from tests.unit.profile.helpers import write

HERE = Path(__file__).parent
TEMPLATE_LIKE = ["/srv/{{ .Name }}", "/srv/{% raw %}", "/srv/{# note #}/$HOME/$(id)"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("play")
    write(folder / "profiles/team.yml", json.dumps({"mounts": [{"hostPath": path} for path in TEMPLATE_LIKE]}))
    write(folder / "profiles/bad.yml", "packages:\n  - '{{ 6 * 7 }}'\nconsole: {viewer: rdp}")
    (folder / "hosts.txt").write_text("a.example:22\n")
    host = f"localhost ansible_connection=local ansible_python_interpreter='{sys.executable}'"
    (folder / "inventory").write_text(host)
    run = subprocess.run(
        [sys.executable, "-m", "ansible", "playbook", "-i", folder / "inventory", HERE / "playbook.yml"],
        env=os.environ | {"ANSIBLE_CONFIG": str(HERE.parents[2] / "ansible.cfg"), "ANSIBLE_HOME": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return json.loads((folder / "result.json").read_text())


def test_the_module_gives_the_merge_in_a_profiles_own_shape(result):
    policy = result["merged"]["policy"]
    assert result["merged"]["changed"] is False
    assert policy["resources"] == {"cpuCores": 2, "memory": "8GiB", "diskSize": "20GiB"}
    assert policy["network"] == {
        "denyLAN": True,
        "allow": [{"domain": "api.anthropic.com", "ports": [443]}, {"domain": "a.example", "ports": [22]}],
        "allowPresets": ["pypi"],
        "ports": [],
        "dns": {"servers": [], "disabled": False},
    }


def test_template_like_text_survives_the_module_a_filter_and_another_module(result):
    written = ["~/agentctl/workspaces/{{.Name}}", *TEMPLATE_LIKE, "/inline/{{.Name}}"]
    for policy in (result["merged"]["policy"], result["again"]):
        assert [mount["hostPath"] for mount in policy["mounts"]] == written


def test_the_module_fails_with_every_error_and_templates_none(result):
    errors = sorted(result["refused"]["errors"], key=lambda error: error["line"])
    assert [(Path(error["file"]).name, error["line"], error["field"]) for error in errors] == [
        ("bad.yml", 6, "spec.packages[0]"),
        ("bad.yml", 7, "spec.console.viewer"),
    ]
    assert "{{ 6 * 7 }}" in errors[0]["message"]


def test_the_filters(result):
    assert result["entry"] == {"domain": "example.com", "ports": [80, 443]}
    assert result["sizes"] == [8 << 30, 512]
    assert result["again"] == result["merged"]["policy"] | {"packages": ["jq"]}
    assert [rule["domain"] for rule in result["presets"]] == ["gitlab.com", "npm.example"]
    assert result["hash"] == policy_hash(GuardPolicy())
    assert result["ambiguous"]["failed"] and "write 4GiB" in json.dumps(result["ambiguous"])
