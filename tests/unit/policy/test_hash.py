import copy
import hashlib
import json
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.artifacts import artifacts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.canonical import document
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Grant, Revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile import codec
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import AllowRule
from tests.unit.policy import reference, strategies
from tests.unit.policy.helpers import INTERCEPT, decider, policy, revision

GRANT = Grant("g1", (AllowRule("extra.example", (443,)),), "alice")


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


# Released hashes never change. Each text is the canonical form, written out without the code under test.
@pytest.mark.parametrize(
    ("options", "canonical"),
    [
        ({}, '{"version":1}'),
        (
            {"allow": ["B.example.:443,80", "*.a.example", "[2606:4700:0::1111]:53"], "network": {"denyLAN": False}},
            '{"network":{"deny_lan":false,"dns":{"allowed_zones":["a.example","b.example"]},"egress":['
            '{"host":"*.a.example"},{"host":"2606:4700::1111","port":53},{"host":"b.example","port":80},'
            '{"host":"b.example","port":443}]},"version":1}',
        ),
        (
            {"guard": {"policy": yaml.safe_load(reference.POLICY)}},
            '{"credentials":[{"from_env":"MODEL_API_KEY","name":"model-main"}],"limits":{"bytes_in":1048576,'
            '"bytes_out":262144,"dns_queries_per_minute":120,"max_concurrent_requests":4,"max_request_bytes":262144,'
            '"max_response_bytes":1048576,"requests_per_minute":60},"model":{"allowed_methods":["POST"],'
            '"allowed_paths":["/v1/chat/completions"],"credential":"model-main","host":"api.model.example"},'
            '"network":{"dns":{"allowed_zones":["model.example"]},"egress":[{"allowed_methods":["POST"],'
            '"allowed_paths":["/v1/chat/completions"],"host":"api.model.example","port":443}]},"version":1}',
        ),
        (
            {
                "allow": ["a.example:8443"],
                "guard": {
                    "l7": INTERCEPT,
                    "credentials": [
                        {"name": "A", "from_env": "A", "hosts": ["a.example"], "port": 8443, "header": "X"}
                    ],
                },
            },
            '{"credentials":[{"from_env":"A","header":"x","hosts":["a.example"],"name":"a","port":8443}],"network":'
            '{"dns":{"allowed_zones":["a.example"]},"egress":[{"host":"a.example","port":8443}]},"version":1}',
        ),
        (
            {"grants": [GRANT], "opened": 1.0},
            '{"grants":[{"host":"extra.example","port":443}],"open":true,"version":1}',
        ),
    ],
)
def test_the_hash_is_that_of_the_pinned_canonical_form(options, canonical):
    assert revision(**options).hash == sha256(canonical)


def test_the_digest_is_that_of_the_pinned_form():
    guard, boundary = {"watchdog_timeout_ms": 2000, "l7": INTERCEPT}, {"blocked_cidrs": ["8.8.8.8"]}
    built = revision(guard, boundary=boundary | {"names_cidr": "198.19.0.0/16"})  # the first release's default
    pinned = '{"boundary":{"blocked_cidrs":["8.8.8.8/32"]},"l7":{"intercept":true},"policy":"%s","timeout_ms":2000}'
    assert built.digest == sha256(pinned % sha256('{"version":1}'))
    assert revision(guard, boundary=boundary).digest != built.digest


def respelled(value, random, key=""):
    """The same meaning: lists shuffled and repeated, keys reordered, letter case changed."""
    if isinstance(value, dict):
        return {name: respelled(value[name], random, name) for name in random.sample(list(value), len(value))}
    if isinstance(value, list):
        items = value + value[: random.randint(0, 2)]
        return [respelled(item, random, key) for item in random.sample(items, len(items))]
    if key in ("host", "allowed_methods", "scheme", "protocol", "allowed_record_types", "allowed_zones"):
        return "".join(random.choice((letter.lower(), letter.upper())) for letter in value)
    return value + random.choice(("", "/")) if key == "allowed_paths" else value


@settings(max_examples=25)
@given(strategies.guards(), st.randoms(use_true_random=True))
def test_another_spelling_gives_the_same_hash_and_the_same_bytes(guard, random):
    first = revision(guard)
    spelled_out = guard | {"policy": document(first.policy), "topology": "inside"}
    for other in (guard, spelled_out):
        assert json.dumps(artifacts(revision(respelled(other, random)))) == json.dumps(artifacts(first))


@settings(max_examples=40)
@given(strategies.guards(), strategies.rules)
def test_a_rule_that_changes_any_answer_changes_the_hash(guard, rule):
    wider = copy.deepcopy(guard)
    wider["policy"]["network"]["egress"].append(rule)
    before, after = decider(guard), decider(wider)
    host = rule["host"].replace("*", "x")
    requests = [
        (host, port, "https", method, path.replace("*", "x"))
        for port in strategies.PORTS
        for method in strategies.METHODS
        for path in strategies.PATHS
    ]
    if before.revision.hash == after.revision.hash:
        assert [before.request(*each) for each in requests] == [after.request(*each) for each in requests]
    else:
        assert before.revision.policy != after.revision.policy


def edits(value, path=()):
    """Every leaf of a document, with the way to it."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from edits(value[key], (*path, key))
    else:
        yield path


def test_every_field_of_the_policy_is_in_the_hash():
    base = revision({"policy": yaml.safe_load(reference.POLICY)})
    stored = codec.encode(base.policy)
    stored["credentials"][0]["hosts"] = ["api.model.example"]
    hashes = [Revision(codec.decode(type(base.policy), stored)).hash]
    for path in edits(stored):
        changed = parent = copy.deepcopy(stored)
        for key in path[:-1]:
            parent = parent[key]
        old = parent[path[-1]]
        parent[path[-1]] = {"https": "http", True: False}.get(old, old + 1 if isinstance(old, int) else f"{old}x")
        if path[-1] != "origin":
            hashes.append(Revision(codec.decode(type(base.policy), changed)).hash)
    assert len(hashes) == len(set(hashes)) > 25


def test_a_grant_is_in_the_hash_and_not_in_the_base_hash():
    plain, granted = revision(allow=["a.example"]), revision(allow=["a.example"], grants=[GRANT])
    assert plain.hash == plain.base_hash == granted.base_hash != granted.hash


@pytest.mark.parametrize(
    "options",
    [
        {"guard": {"l7": INTERCEPT}},
        {"guard": {"canaries": {"hostnames": ["trap.example"]}}},
        {"guard": {"watchdog_timeout_ms": 1000}},
        {"guard": {"max_model_requests": 1}},
        {"guard": {"budget": {"tokens": 1}}},
        {"guard": {"topology": "outside"}},
        {"network": {"dns": {"disabled": True}}},
        {"network": {"dns": {"servers": ["8.8.8.8"]}}},
        {"network": {"ports": ["8080:80"]}},
        {"boundary": {"host_services": {"a.host": "127.0.0.1:1"}}},
    ],
)
def test_what_is_enforced_outside_the_policy_is_in_the_digest_alone(options):
    assert revision(**options).hash == revision().hash
    assert revision(**options).digest != revision().digest


def test_where_a_rule_was_written_is_in_neither():
    from_profile, explicit = revision(allow=["a.example:443"]), revision(policy({"host": "a.example", "port": 443}))
    assert from_profile.policy.egress[0].origin != explicit.policy.egress[0].origin
    assert (from_profile.hash, from_profile.digest) == (explicit.hash, explicit.digest)


def test_a_revision_survives_being_stored():
    guard = yaml.safe_load(reference.L7) | {"policy": yaml.safe_load(reference.POLICY), "budget": {"tokens": 5}}
    boundary = {"host_services": {"a.host": "127.0.0.1:1"}, "private_hosts": {"b.example": ["10.0.0.0/8"]}}
    built = revision(guard, boundary=boundary, grants=[replace(GRANT, expires=5.5)], opened=9.0)
    stored = codec.decode(Revision, json.loads(json.dumps(codec.encode(built))))
    assert (stored, stored.digest, stored.expires) == (built, built.digest, 5.5)
