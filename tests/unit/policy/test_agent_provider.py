"""`agent_provider`, from the inventory to the policy, the secrets, the plan and the guest's variables."""

import json

import pytest

from airlock.library.clouds import guest_variables
from airlock.library.policy import Decider
from airlock.library.profile import Invalid
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import draft, first_plans
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from tests.unit.policy.helpers import NO_HOST

BOX = {"name": "box", "image": "debian", "agent": "claude"}
BEDROCK = BOX | {"agent_provider": "bedrock", "env": {"AWS_REGION": "eu-west-1"}}
GOOGLE = {"CLOUD_ML_REGION": "us-east5", "ANTHROPIC_VERTEX_PROJECT_ID": "my-project"}
VERTEX = BOX | {"agent_provider": "vertex", "env": GOOGLE}
AT_AWS, AT_GOOGLE = "bedrock-runtime.eu-west-1.amazonaws.com", "us-east5-aiplatform.googleapis.com"
MODELS = "/v1/projects/my-project/locations/us-east5/publishers/anthropic/models"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "session"}
COMMAND = {"from_command": ["print-token"]}


def checked(sandbox):
    return check({"sandboxes": [sandbox]}, [])


def declared(sandbox):
    return checked(sandbox).deployment.sandboxes[0]


def revision(sandbox, **guard):
    deployment = checked(sandbox | {"guard": guard}).deployment
    return draft(deployment.sandboxes[0], deployment.site, NO_HOST)


def allows(sandbox, host, path):
    return Decider(revision(sandbox), NO_HOST).request(host, 443, "https", "POST", path).allowed


def at_the_model(sandbox, **guard):
    built = revision(sandbox, **guard)
    route = Decider(built, NO_HOST).connect(built.policy.model.host, 443)
    assert route.decrypt
    return [(each.name, each.type, each.from_env, each.from_command) for each in route.credentials]


def test_bedrock_gets_the_calls_of_its_region_and_nothing_else():
    arn = "arn%3Aaws%3Abedrock%3Aeu-west-1%3A123456789012%3Aapplication-inference-profile%2Fabc"
    for name in ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", arn):
        assert allows(BEDROCK, AT_AWS, f"/model/{name}/invoke-with-response-stream")
    assert not any(allows(BEDROCK, AT_AWS, path) for path in ("/async-invoke", "/guardrail/a/version/1/apply"))
    for host in (AT_AWS.replace("eu-west", "us-east"), AT_AWS.replace("-runtime", ""), "api.anthropic.com"):
        assert not allows(BEDROCK | {"profiles": ["default"]}, host, "/model/a/invoke")


def test_vertex_gets_anthropics_models_in_one_project_and_region():
    call = f"{MODELS}/claude-haiku-4-5@20251001:streamRawPredict"
    assert allows(VERTEX, AT_GOOGLE, call)
    for mine, other in (("my-project", "theirs"), ("anthropic", "google"), ("us-east5", "global"), ("streamRaw", "")):
        assert not allows(VERTEX, AT_GOOGLE, call.replace(mine, other))
    for region, host in (("global", "aiplatform.googleapis.com"), ("eu", "aiplatform.eu.rep.googleapis.com")):
        assert allows(VERTEX | {"env": GOOGLE | {"CLOUD_ML_REGION": region}}, host, call.replace("us-east5", region))


@pytest.mark.parametrize(
    ("sandbox", "credential", "expected"),
    [
        (BEDROCK, None, ("model", "aws_sigv4", "AWS_ACCESS_KEY_ID", ())),
        (BEDROCK | {"secrets": {"AWS_BEARER_TOKEN_BEDROCK": "a"}}, None, ("model", "", "AWS_BEARER_TOKEN_BEDROCK", ())),
        (BEDROCK, {"name": "model", "from_env": "MINE"}, ("model", "", "MINE", ())),
        (BEDROCK, {"name": "model"} | COMMAND, ("model", "aws_sigv4", "AWS_ACCESS_KEY_ID", ("print-token",))),
        (
            BEDROCK,
            {"name": "aws", "type": "aws_sigv4", "hosts": [AT_AWS]},
            ("aws", "aws_sigv4", "AWS_ACCESS_KEY_ID", ()),
        ),
        (VERTEX, None, ("model", "", "CLOUDSDK_AUTH_ACCESS_TOKEN", ())),
        (VERTEX, {"name": "model"} | COMMAND, ("model", "", "CLOUDSDK_AUTH_ACCESS_TOKEN", ("print-token",))),
        (VERTEX, {"name": "gcp", "from_env": "G", "hosts": [AT_GOOGLE]} | COMMAND, ("gcp", "", "G", ("print-token",))),
        (BOX, {"name": "model"} | COMMAND, ("model", "", "ANTHROPIC_API_KEY", ("print-token",))),
    ],
)
def test_the_model_has_one_credential_and_needs_no_interception(sandbox, credential, expected):
    assert at_the_model(sandbox, credentials=[credential] if credential else []) == [expected]


def test_the_keys_go_to_another_endpoint_only_if_it_asks_for_them():
    private = {"host": "vpce-1.bedrock-runtime.eu-west-1.vpce.amazonaws.com"}
    assert at_the_model(BEDROCK, model_endpoint=private) == []
    assert at_the_model(BEDROCK, model_endpoint=private | {"credential": "model"}) == at_the_model(BEDROCK)
    assert revision(BEDROCK, policy_template="no_network").policy.model is None


@pytest.mark.parametrize(
    ("sandbox", "words"),
    [
        (BEDROCK | {"env": {}}, "needs AWS_REGION; add it"),
        (VERTEX | {"env": {"CLOUD_ML_REGION": "global"}}, "needs ANTHROPIC_VERTEX_PROJECT_ID"),
        (BEDROCK | {"env": {"AWS_REGION": "evil.example/eu-west-1"}}, "write it like eu-west-1"),
        (VERTEX | {"env": GOOGLE | {"ANTHROPIC_VERTEX_PROJECT_ID": "*"}}, "write it like my-project"),
        (VERTEX | {"env": GOOGLE | {"VERTEX_REGION_CLAUDE_5_OPUS": "global"}}, "names another region"),
        (BEDROCK | {"agent": "codex"}, "set agent: claude"),
        (BEDROCK | {"agent": None}, "set agent: claude"),
        *((BEDROCK | {"agent_auth": auth}, "bedrock has its own keys") for auth in ("login", "token")),
        (BOX | {"agent_provider": "bedrok"}, "did you mean bedrock?"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(sandbox, words):
    with pytest.raises(Invalid) as refused:
        checked(sandbox)
    [problem] = refused.value.problems
    assert words in problem.message


def test_the_controllers_keys_serve_a_sandbox_of_that_cloud_and_never_a_template(monkeypatch):
    for name, value in (AWS_KEYS | {"ANTHROPIC_API_KEY": "other"}).items():
        monkeypatch.setenv(name, value)
    assert checked(BEDROCK).secrets == {"box": AWS_KEYS}
    assert checked(VERTEX).secrets == {"box": {}}
    offered = check({"sandboxes": [], "templates": [BEDROCK], "secrets": AWS_KEYS}, [])
    assert (offered.secrets, offered.missing_secrets) == ({"template box": {}}, ())


@pytest.mark.parametrize("sandbox", [BEDROCK, VERTEX])
def test_the_plan_names_the_cloud_and_has_nothing_uninspected(sandbox):
    [outcome] = first_plans(checked(sandbox).deployment)
    assert f"claude ({sandbox['agent_provider']})" in json.dumps(outcome.lines)
    assert "not inspected" not in json.dumps(outcome.lines)


def test_the_agent_finds_the_placeholder_of_a_token_whatever_its_variable():
    policy = revision(VERTEX, credentials=[{"name": "model", "from_env": "MINE"}]).policy
    assert guest_variables(declared(VERTEX), policy, {"MINE": "placeholder"})["ANTHROPIC_AUTH_TOKEN"] == "placeholder"
    signed = guest_variables(declared(BEDROCK), revision(BEDROCK).policy, {"AWS_ACCESS_KEY_ID": "placeholder"})
    assert "placeholder" not in signed.values()
