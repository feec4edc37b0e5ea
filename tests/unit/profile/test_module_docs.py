"""What ansible-doc shows of a module is what the module accepts, and its examples follow it."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ansible_collections.airlock.sandbox.plugins.module_utils._backend.command import BATCH
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import AGENTS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import AGENT_AUTHS
from ansible_collections.airlock.sandbox.plugins.plugin_utils.action import Action
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from ansible_collections.airlock.sandbox.plugins.plugin_utils.options import documented_options, validate

CHECKOUT = Path(__file__).parents[3]
MODULES = sorted(path.stem for path in (CHECKOUT / "plugins/modules").glob("*.py"))
ACTIONS = sorted(path.stem for path in (CHECKOUT / "plugins/action").glob("*.py"))
ON_THE_CONTROLLER = ("guard_policy", "profile")
# What stands in for a template, by the option's type.
SAMPLES = {"str": "text", "int": 1, "bool": True, "list": [], "dict": {}}


def plugin(kind, name):
    return importlib.import_module(f"ansible_collections.airlock.sandbox.plugins.{kind}.{name}")


def rules(options):
    """Only what validation uses, from either an argument spec or documentation."""
    return {
        name: {key: option.get(key) for key in ("elements", "default", "choices")}
        | {"type": option.get("type", "str"), "required": option.get("required", False)}
        | {"options": rules(option.get("options") or option.get("suboptions") or {})}
        for name, option in options.items()
    }


@pytest.fixture(scope="module")
def shown():
    command = [sys.executable, "-m", "ansible", "doc", "--json", *(f"airlock.sandbox.{name}" for name in MODULES)]
    done = subprocess.run(command, cwd=CHECKOUT, input="", capture_output=True, text=True, check=True)
    return {name.rpartition(".")[2]: rules(doc["doc"]["options"]) for name, doc in json.loads(done.stdout).items()}


@pytest.mark.parametrize("name", ACTIONS)
def test_an_action_checks_the_options_that_ansible_doc_shows(shown, name):
    action = plugin("action", name).ActionModule
    assert action.run is Action.run
    assert rules(documented_options(action.documentation)) == shown[name]
    assert not any(option["options"] for option in shown[name].values()), "teach options.py to check suboptions"


class Constructed(Exception):
    def __init__(self, argument_spec, **_):
        self.spec = argument_spec

    @classmethod
    def stop(cls, *arguments, **keywords):
        raise cls(*arguments, **keywords)


@pytest.mark.parametrize("name", [name for name in MODULES if name not in ON_THE_CONTROLLER])
def test_a_module_on_a_host_takes_the_options_that_ansible_doc_shows(shown, name, monkeypatch):
    module = plugin("modules", name)
    monkeypatch.setattr(module, "AnsibleModule", Constructed.stop)
    with pytest.raises(Constructed) as constructed:
        module.main()
    taken, expected = rules(constructed.value.spec), shown[name]
    if BATCH.keys() <= taken.keys():  # its action sends the options about sandboxes as one request
        del taken["request"]
        expected = {key: expected[key] for key in ("name", "state", "config") if key in expected}
    assert taken == expected


def test_the_documented_agents_are_those_that_a_policy_knows(shown):
    assert set(shown["guard_policy"]["agent"]["choices"]) == set(AGENTS)
    assert set(shown["guard_policy"]["agent_auth"]["choices"]) == set(AGENT_AUTHS)


@pytest.mark.parametrize("name", MODULES)
def test_every_example_follows_the_spec(shown, name):
    tasks = yaml.safe_load(plugin("modules", name).EXAMPLES)
    calls = [(key.rpartition(".")[2], task[key] or {}) for task in tasks for key in task if key.startswith("airlock.")]
    assert [used for used, _ in calls].count(name) >= (1 if name in ("guard_release", "host_survey") else 2)
    for used, given in calls:
        assert given.keys() <= shown[used].keys()
        templated = {key: SAMPLES[shown[used][key]["type"]] for key in given if str(given[key]).startswith("{{")}
        options = validate(plugin("modules", used).DOCUMENTATION, given | templated)
        if options.get("sandboxes"):
            assert len(check(options, []).deployment.sandboxes) == len(options["sandboxes"])
