"""examples/awx, as awxkit reads it. It drops what it does not know in silence, so these look at what arrives."""

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import AGENTS, key_variable
from tests.packaging.helpers import CHECKOUT, definitions
from tests.packaging.launcher import injected, named

ASSETS = [asset for assets in definitions().values() for asset in assets]
NODES = [node for asset in ASSETS for node in asset.get("related", {}).get("workflow_nodes", ())]
SURVEYED = [asset for asset in ASSETS if asset["natural_key"]["type"] != "credential_type"]


def label(thing):
    return thing["type"], thing.get("identifier") or thing["name"]


@pytest.fixture(scope="module")
def imported(tools):
    files = [CHECKOUT / "examples/awx" / name for name in ("credential_types.yml", "templates.yml")]
    return tools.run("python", "-P", CHECKOUT / "tests/packaging/awxkit_import.py", *files).json()


@pytest.mark.parametrize("asset", ASSETS + NODES, ids=lambda asset: label(asset["natural_key"])[1])
def test_two_imports_leave_each_object_once_with_every_field_and_link(imported, asset):
    def find(natural_key):
        (found,) = (each for each in imported if label(each) == label(natural_key))
        return found

    stored = find(asset["natural_key"])
    for field, value in asset.items():
        if field not in ("natural_key", "related"):
            assert stored[field] == (find(value)["id"] if isinstance(value, dict) and "type" in value else value)
    for relation, value in asset.get("related", {}).items():
        if isinstance(value, dict):
            assert stored["posted"][relation][-1] == value
        elif relation != "workflow_nodes":
            assert stored["posted"][relation] == [{"id": find(key)["id"]} for key in value]


@pytest.mark.parametrize("template", SURVEYED, ids=lambda template: template["name"])
def test_each_survey_is_on_and_has_the_shape_that_awx_demands(template):
    survey = template["related"]["survey_spec"]
    assert template["survey_enabled"] and survey.keys() == {"name", "description", "spec"} and survey["spec"]
    for question in survey["spec"]:
        assert question["question_name"] and isinstance(question["required"], bool)
        kind = {"text": str, "multiplechoice": str, "integer": int}[question["type"]]
        assert isinstance(question.get("default", kind()), kind)
        assert question["type"] != "multiplechoice" or question["default"] in question["choices"]


@pytest.mark.parametrize("template", definitions()["job_templates"], ids=lambda template: template["name"])
def test_each_survey_variable_is_one_that_its_template_reads(template):
    text = (CHECKOUT / template["playbook"]).read_text() + template.get("extra_vars", "")
    assert [
        each["variable"] for each in template["related"]["survey_spec"]["spec"] if each["variable"] not in text
    ] == []


def test_the_credential_type_has_a_secret_field_for_every_agents_key():
    fields = named("credential_types", "Airlock model keys")["inputs"]["fields"]
    environment = injected(named("job_templates", "Airlock apply"), {field["id"]: field["id"] for field in fields})
    wanted = {key_variable(agent, auth) for agent in AGENTS for auth in ("api_key", "token")} - {""}
    assert environment.keys() == wanted
    assert sorted(environment.values()) == sorted(field["id"] for field in fields if field["secret"])
