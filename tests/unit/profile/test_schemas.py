"""The editors' schemas against the loader: the same fields, the same choices and the same verdicts."""

import copy
import functools
import json
import operator
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator
from referencing import Registry, Resource

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.network import PROTOCOLS
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.presets import PRESETS
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import AGENTS, VIEWERS
from tests.unit.profile.helpers import resolve
from tests.unit.profile.test_reading import EVERY_FIELD

FOLDER = Path(__file__).parents[3] / "schemas"
SCHEMAS = {kind: json.loads((FOLDER / f"{kind.lower()}.json").read_text()) for kind in ("Profile", "Spec")}
REGISTRY = Registry().with_resource("profile.json", Resource.from_contents(SCHEMAS["Profile"]))
BODIES = {
    "Profile": yaml.safe_load(EVERY_FIELD),
    "Spec": {"image": "img", "profiles": ["default"], "overrides": {"packages": ["jq"]}},
}
STRANGERS = (None, True, -1, 0, 70_000, "", [], {}, {"stranger": 1})


def document(kind):
    metadata = {"name": "n", "description": "d"}
    return {"apiVersion": "agentctl.dev/v1", "kind": kind, "metadata": metadata, "spec": BODIES[kind]}


def loads(folder, kind, data):
    (folder / "d.yml").write_text(json.dumps(data))
    try:
        resolve(folder, **({"spec": "d.yml"} if kind == "Spec" else {"profiles": ["d.yml"]}))
    except Invalid:
        return False
    return True


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def changed(data, path, value):
    data = copy.deepcopy(data)
    functools.reduce(operator.getitem, path[:-1], data)[path[-1]] = value
    return data


def schema_values(keyword):
    for schema in SCHEMAS.values():
        for path in places(schema):
            if path[-1] == keyword:
                yield functools.reduce(operator.getitem, path, schema)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_schema_and_loader_agree_whatever_stands_in_any_field(tmp_path, kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    validator, data = Draft7Validator(SCHEMAS[kind], registry=REGISTRY), document(kind)
    assert validator.is_valid(data) and loads(tmp_path, kind, data)
    variants = ((path, value, changed(data, path, value)) for path in places(data) for value in STRANGERS)
    assert [
        (path, value) for path, value, new in variants if validator.is_valid(new) != loads(tmp_path, kind, new)
    ] == []


def test_schemas_and_loader_know_the_same_fields(tmp_path, monkeypatch):
    asked, fields = set(), Node.fields

    def recording(node, *known, **options):
        if node.file:
            asked.add(frozenset(known))
        return fields(node, *known, **options)

    monkeypatch.setattr(Node, "fields", recording)
    assert all(loads(tmp_path, kind, document(kind)) for kind in SCHEMAS)
    assert asked == set(map(frozenset, schema_values("properties")))


def test_schemas_and_loader_know_the_same_choices():
    listed = {frozenset(filter(None, choices)) for choices in schema_values("enum")}
    assert listed == set(map(frozenset, (PRESETS, AGENTS, VIEWERS, PROTOCOLS)))
