"""A git rule for GitHub, at the other hosts where its token could write."""

import json

import pytest

from airlock.guard.config import Config
from airlock.guard.messages import Chunk
from airlock.guard.refusal import Refusal
from airlock.protocol.control import Configure
from tests.unit.guard.helpers import begin
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, revision

GIT, API = "github.com", "api.github.com"
PUSH = {"host": "github.com", "repository": "acme/app", "push": ["refs/heads/agent/*"]}
PULLS = PUSH | {"pull_requests": True}
PINNED = PULLS | {"repository_id": "R_app"}
OPEN = "mutation Create($input: CreatePullRequestInput!) { createPullRequest(input: $input) { pullRequest { id } } }"
OURS, THEIRS = {"repositoryId": "R_app"}, {"repositoryId": "R_other"}


def config(*rules, credentials=("github",), **l7):
    guard = {"credentials": list(credentials), "l7": INTERCEPT | {"git": list(rules), **l7}}
    return Config(Configure(revision(guard, ["github.com:443", f"{API}:443"]), NO_HOST))


def refusal(config, method, target, body="", host=API):
    try:
        pipeline = begin(config, host, method, target, [(b"content-type", b"application/json")])
        assert pipeline.request_body(Chunk(body.encode(), True)).data == body.encode()
    except Refusal as refused:
        return refused
    return None


def reason(*request, **where):
    refused = refusal(*request, **where)
    return refused.reason if refused else "allowed"


def graphql(query, **variables):
    return "POST", "/graphql", json.dumps({"query": query, "variables": variables})


@pytest.fixture(scope="module")
def pinned():
    return config(PINNED)


@pytest.mark.parametrize(
    ("host", "method", "target", "expected"),
    [
        (API, "GET", "/repos/acme/other/pulls", "allowed"),
        (API, "POST", "/repos/acme/app/pulls", "allowed"),
        (API, "POST", "/repos/acme/other/pulls", "git_bypass"),
        (API, "PATCH", "/repos/acme/app/pulls", "git_bypass"),
        (API, "PATCH", "/repos/acme/app/pulls/1", "git_bypass"),
        (API, "PUT", "/repos/acme/app/pulls/1/merge", "git_bypass"),
        (API, "PUT", "/repos/acme/app/pulls/1/update-branch", "git_bypass"),
        (API, "POST", "/repos/acme/app/pulls/1/reviews", "git_bypass"),
        (API, "POST", "/repos/acme/app/pulls/../merges", "git_bypass"),
        (API, "POST", "/repos/acme/app/git/refs", "git_bypass"),
        (API, "PUT", "/repos/acme/app/contents/a", "git_bypass"),
        (API, "PUT", "/user/following/git-upload-pack", "git_bypass"),
        (API, "POST", "/acme/app.git/info/lfs/objects/batch", "git_bypass"),
        (API, "POST", "/graphql/", "git_bypass"),
        (API, "POST", "/GraphQL", "git_bypass"),
        (API, "POST", "/repos/acme/app/pulls?_method=PUT", "method_override"),
        (API, "GET", "/graphql?query=mutation{createRef{id}}", "uninspectable"),
        ("lfs.github.com", "POST", "/acme/app/objects/ab12/verify", "allowed"),
        ("lfs.github.com", "POST", "/acme/other/objects/batch", "git_bypass"),
        ("lfs.github.com", "POST", "/graphql", "git_bypass"),
        ("uploads.github.com", "POST", "/repos/acme/app/releases/1/assets", "git_bypass"),
        ("uploads.github.com", "POST", "/repos/acme/app/pulls", "git_bypass"),
        ("github.com", "POST", "/acme/app/pull/1/merge", "git_bypass"),
    ],
)
def test_the_only_other_writes_open_a_pull_request_or_confirm_an_upload(pinned, host, method, target, expected):
    assert reason(pinned, method, target, host=host) == expected


@pytest.mark.parametrize(
    ("query", "variables", "expected"),
    [
        ('{ repository(owner: "a", name: "b") { id } __type(name: "a") { name } }', {}, "allowed"),
        (OPEN, {"input": OURS}, "allowed"),
        ('mutation { createPullRequest(input: {repositoryId: "R_app"}) { id } }', {}, "allowed"),
        ("mutation($r: ID!) { createPullRequest(input: {repositoryId: $r}) { id } }", {"r": "R_app"}, "allowed"),
        (OPEN, {"input": THEIRS}, "git_repository"),
        (OPEN, {"input": {"repositoryId": ["R_app"]}}, "git_repository"),
        (OPEN, {"input": json.dumps(OURS)}, "git_repository"),
        (OPEN, {"other": OURS}, "git_repository"),
        (OPEN, {"input": OURS | {"repository_id": "R_other"}}, "uninspectable"),
        ('mutation($i: I = {repositoryId: "R_app"}) { createPullRequest(input: $i) { id } }', {}, "git_repository"),
        ("mutation { createPullRequest { id } }", {}, "git_repository"),
        (
            'mutation { createPullRequest(input: {repositoryId: "R_app", repositoryId: "R_other"}) { id } }',
            {},
            "uninspectable",
        ),
        (
            "mutation { a: createPullRequest(input: $a) { id } b: createPullRequest(input: $b) { id } }",
            {"a": OURS, "b": THEIRS},
            "git_repository",
        ),
        ("mutation { createPullRequest: mergePullRequest(input: $input) { id } }", {"input": OURS}, "git_bypass"),
        (
            "mutation { createPullRequest(input: $input) { id } ...F } fragment F on Mutation { updateRef { id } }",
            {"input": OURS},
            "git_bypass",
        ),
        ("mutation { enablePullRequestAutoMerge(input: $input) { id } }", {"input": OURS}, "git_bypass"),
        ("subscription { createRef { id } }", {}, "git_bypass"),
    ],
)
def test_the_one_mutation_opens_a_pull_request_in_the_repository(pinned, query, variables, expected):
    assert reason(pinned, *graphql(query, **variables)) == expected


def test_what_could_hide_another_mutation_or_repository_is_refused(pinned):
    _, _, good = graphql(OPEN, input=OURS)
    _, _, merge = graphql("mutation { mergePullRequest { id } }")
    assert reason(pinned, "POST", "/graphql", f"[{good}, {good}]") == "allowed"
    assert reason(pinned, "POST", "/graphql", f"[{good}, {merge}]") == "git_bypass"
    assert reason(pinned, "POST", "/graphql?variables[input][repositoryId]=R_other", good) == "uninspectable"
    assert reason(pinned, "POST", "/graphql", good[:-1] + ', "variables": {}}') == "uninspectable"
    assert reason(pinned, "POST", "/graphql", "\0\1\2\3") == "uninspectable"


def test_without_its_id_the_repository_of_a_mutation_is_not_known():
    assert reason(config(PULLS), *graphql(OPEN, input=THEIRS)) == "allowed"
    assert reason(config(PULLS), "POST", "/repos/acme/other/pulls") == "git_bypass"


def test_without_pull_requests_the_api_is_read_and_the_refusal_names_the_cure():
    pushing = config(PUSH)
    assert reason(pushing, *graphql("{ viewer { login } }")) == "allowed"
    for request in (graphql(OPEN, input=OURS), ("POST", "/repos/acme/app/pulls")):
        refused = refusal(pushing, *request)
        assert refused.reason == "git_bypass" and "add `pull_requests: true`" in refused.rule


def test_each_rule_speaks_for_its_own_repository():
    both = config(PINNED, PUSH | {"repository": "acme/other"})
    assert reason(both, "POST", "/repos/acme/other/pulls") == "git_bypass"
    assert [reason(both, *graphql(OPEN, input=each)) for each in (OURS, THEIRS)] == ["allowed", "git_repository"]


@pytest.mark.parametrize("scope", [{}, {"hosts": [API], "paths": ["/graphql"]}])
def test_graphql_rules_narrow_it_further_and_never_widen_it(scope):
    anything = scope | {"allow_mutations": True, "operations": ["*"], "root_fields": ["*"]}
    assert reason(config(PINNED, graphql=anything), *graphql("mutation { createRef { id } }")) == "git_bypass"
    assert reason(config(PINNED, graphql=anything), *graphql(OPEN, input=OURS)) == "allowed"
    narrow = config(PINNED, graphql=anything | {"root_fields": ["viewer"]})
    assert reason(narrow, *graphql(OPEN, input=OURS)) == "graphql_field"


def test_another_token_at_the_api_is_not_the_rules_concern():
    apart = [{"name": name, "from_env": name, "hosts": [host]} for name, host in (("A", "github.com"), ("B", API))]
    assert reason(config(PUSH, credentials=apart), "POST", "/repos/acme/app/issues") == "allowed"
    assert reason(config(PULLS, credentials=apart), "POST", "/repos/acme/app/issues") == "git_bypass"


def test_one_command_prints_one_token_whatever_its_variables():
    command = {"from_command": ["gh", "auth", "token"]}
    both = [{"name": name, "from_env": name, "hosts": [host]} | command for name, host in (("A", GIT), ("B", API))]
    assert reason(config(PUSH, credentials=both), "POST", "/repos/acme/app/merges") == "git_bypass"


@pytest.mark.parametrize(
    ("host", "scope", "endpoint", "write"),
    [
        (API, "/", "/graphql", "/repos/acme/app/merges"),
        (API, "/*", "/graphql", "/gists"),
        (GIT, "/api", "/api", "/api/v4/projects/1/repository/commits"),
    ],
)
def test_a_query_in_its_body_does_not_make_a_read_of_another_api(host, scope, endpoint, write):
    queries = config(PUSH, graphql={"hosts": [host], "paths": [scope], "operations": ["*"], "root_fields": ["*"]})
    body = json.dumps({"query": "{ a }", "base": "main", "head": "agent/a"})
    assert [reason(queries, "POST", path, body, host=host) for path in (endpoint, write)] == ["allowed", "git_bypass"]
