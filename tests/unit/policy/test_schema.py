"""The editors' schema of a GuardPolicy against its reader, and the reading of a credential's command."""

import json

import pytest
from jsonschema import Draft7Validator

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.named import NAMED
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.policy import LIMIT_NAMES, read_policy
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from tests.unit.policy.helpers import problems
from tests.unit.profile.test_schemas import FOLDER, STRANGERS, changed, places

SCHEMA = json.loads((FOLDER / "policy.json").read_text())
REQUESTS = {"host": "a.example", "port": 443, "allowed_methods": ["GET"], "allowed_paths": ["/v1"]}
KEY = {"name": "key", "from_env": "KEY", "hosts": ["a.example"]}
EVERY_FIELD = {
    "version": 1,
    "network": {
        "dns": {"allowed_zones": ["a.example"], "allowed_record_types": ["A"]},
        "egress": [REQUESTS | {"protocol": "tcp"}],
        "deny_lan": True,
    },
    "model": REQUESTS | {"scheme": "https", "credential": "key"},
    "credentials": [
        *NAMED,
        KEY | {"port": 443, "header": "x-key", "from_command": ["mint", "now"], "renew": "30m"},
        {"name": "aws", "type": "aws_sigv4"},
    ],
    "limits": dict.fromkeys(LIMIT_NAMES, 9),
}


def loads(data):
    try:
        Node.root(data).read(read_policy)
    except Invalid:
        return False
    return True


def test_the_schema_takes_all_that_the_reader_does_and_no_stranger_in_a_field():
    """Only the reader knows which fields need each other, and that a program has a name."""
    Draft7Validator.check_schema(SCHEMA)
    validator = Draft7Validator(SCHEMA)
    assert validator.is_valid(EVERY_FIELD) and loads(EVERY_FIELD)
    variants = ((path, value, changed(EVERY_FIELD, path, value)) for path in places(EVERY_FIELD) for value in STRANGERS)
    differing = [
        (path[-1], value, loads(new)) for path, value, new in variants if validator.is_valid(new) != loads(new)
    ]
    assert differing == [
        ("from_env", None, False),
        ("from_command", None, False),
        (0, "", False),
        ("type", None, False),
    ]


def test_the_schema_and_the_reader_know_the_same_fields(monkeypatch):
    asked, described, fields = set(), set(), Node.fields

    def recording(node, *known, **options):
        asked.add(frozenset(known))
        return fields(node, *known, **options)

    monkeypatch.setattr(Node, "fields", recording)
    json.loads(
        json.dumps(SCHEMA), object_hook=lambda part: described.add(frozenset(part.get("properties", ()))) or part
    )
    assert loads(EVERY_FIELD) and asked == described - {frozenset()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gcloud auth print-access-token", "must list the program and then each argument"),
        ([], "must list the program"),
        (["gcloud auth print-access-token"], "must start with the program alone"),
        (["./mint"], "its path from / or ~/"),
        (["mint", "a\0b"], "holds a NUL"),
        (["sleep", 5], "put it in quotes"),
    ],
)
def test_a_command_that_could_not_run_as_written_is_refused(command, message):
    (problem,) = problems(read_policy, {"version": 1, "credentials": [KEY | {"from_command": command}]}).values()
    assert message in problem
