"""GitHub adds a token for cloning to what it says of a private repository."""

import gzip
import json

import pytest

from tests.unit.checks import scripts
from tests.unit.checks.scripts import FORGE, JSON, PLACEHOLDER, Script

API, TOKEN = "api.github.com", "AABBCC2DEF3GHI4JKL5MNO6PQRSTU"
CONFIG = scripts.config(
    allow=[f"{API}:443"],
    l7=scripts.INTERCEPT,
    credentials=[{"name": "main", "from_env": "KEY", "hosts": [FORGE, API]}],
)
OWN = ((b"authorization", b"token " + PLACEHOLDER),)


def repositories(token, count=2, **style):
    each = {"head": {"repo": {"temp_clone_token": token, "description": 'says "temp_clone_token": "a"'}}}
    return json.dumps([each] * count, **style).encode()


def shown(answer, target="/repos/acme/app/pulls", host=API, piece=1 << 16):
    return Script(host, target, headers=OWN, method="GET", response_body=answer).run(CONFIG, piece=piece).shown


@pytest.mark.parametrize("style", [{"indent": 2}, {"separators": (",", ":")}])
@pytest.mark.parametrize(("count", "piece"), [(2, 1), (2, 7), (2000, 1 << 16)])
def test_it_is_emptied_wherever_it_stands(count, piece, style):
    assert shown(repositories(TOKEN, count, **style), piece=piece) == repositories("", count, **style)


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize("token", ["", None])
def test_a_public_repositorys_answer_is_unchanged(token, piece):
    assert shown(repositories(token), piece=piece) == repositories(token)


@pytest.mark.parametrize(
    ("host", "target", "passes"),
    [
        (API, "/repos/acme/app/contents/fixture.json", True),
        (API, "/repos/acme/app/contents/..", False),
        (API, "/repos/acme/contents", False),
        (FORGE, "/api/v3/repos/acme/app", False),
        (FORGE, "/a/../api/v3/repos/acme/app", False),
        (FORGE, "/acme/app/raw/fixture.json", True),
    ],
)
def test_a_file_may_have_such_a_field(host, target, passes):
    assert shown(repositories(TOKEN), target, host) == repositories(TOKEN if passes else "")


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize(
    ("target", "field", "reason"),
    [
        ("/graphql", "name", "allowed"),
        ("/graphql", "a: tempCloneToken", "credential_withheld"),
        ("/GraphQL/", r"\u0074empC\u006ConeToken", "credential_withheld"),
        ("/graphql?query={a:temp%43loneToken}", "name", "credential_withheld"),
        ("/repos/acme/app/issues", "tempCloneToken", "allowed"),
    ],
)
def test_graphql_may_not_ask_for_it_since_an_alias_would_hide_it(target, field, reason, piece):
    body = b'{"query": "{ node(id: 1) { %s } }"}' % field.encode()
    outcome = Script(API, target, body, OWN + JSON).run(CONFIG, piece=piece)
    assert (outcome.reason, outcome.sent == body) == (reason, reason == "allowed")


def test_a_compressed_query_cannot_be_searched():
    script = Script(API, "/graphql", gzip.compress(b"{}"), (*OWN, *JSON, (b"content-encoding", b"gzip")))
    assert script.run(CONFIG).reason == "uninspectable"
