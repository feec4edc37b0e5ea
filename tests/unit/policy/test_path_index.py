"""The index of path rules changes no answer, and keeps the work of a plan in step with the number of rules."""

from itertools import product
from random import Random
from unittest import mock

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan import changes, reach
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema import path_rules, paths
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.path_index import PathIndex
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify import samples
from tests.unit.policy.helpers import INTERCEPT
from tests.unit.policy.test_plan import between, http, state

NAMES = ("a", "ab", "aab", "@s", "@s%2Fa", "%61", "a;b", "a.tgz", "a-1-b", "caf%E9", "é", "x7q")
WILD = ("*", "a*", "*b", "*.tgz", "a*b", "*-1-*", "*a*a*", "@*", "a;*")
ODD = ("", "..", "a%2Fb", "%2F", "a%5Cb", "%2561", "%2A", ".")
METHODS = ([], ["GET"], ["GET", "HEAD"], ["POST"], ["PROPFIND", "PUT"])


def a_path(random, segments):
    return "/" + "/".join(random.choices(segments, k=random.randint(1, 3)))


def test_the_index_finds_exactly_the_rules_that_match():
    random = Random(1)
    rules = ["/", "a", "*", *(a_path(random, NAMES + WILD + ODD[:4]) for _ in range(150))]
    index, found = PathIndex(rules), 0
    for path in ["", "/", "a", *map(path_rules.example, rules), *(a_path(random, NAMES + ODD) for _ in range(150))]:
        assert index.matching(path) == {rule for rule in rules if paths.matches(rule, path)}, path
        found += len(index.matching(path))
    assert found > 1000


def a_state(random):
    def rules(paths_key, methods_key):
        for _ in range(random.randint(1, 5)):
            given = [a_path(random, NAMES[:5] + WILD) for _ in range(random.choice([0, 1, 1, 1, 2, 3]))]
            rule = {"host": random.choice(["a.example", "*.a.example"])}
            rule |= {paths_key: given, methods_key: random.choice(METHODS if given else METHODS[1:])}
            yield {key: value for key, value in rule.items() if value}

    if random.random() < 0.5:
        return state({"l7": INTERCEPT | {"http": list(rules("paths", "methods"))}}, ["*.a.example:443"])
    egress = [rule | {"port": 443} for rule in rules("allowed_paths", "allowed_methods")]
    return state({"l7": INTERCEPT, "policy": {"version": 1, "network": {"egress": egress}}})


def plain_nesting(examples):
    pairs = [(one, other) for one, other in product(examples, repeat=2) if one != other]
    nested = [(outer, inner) for outer, inner in pairs if paths.matches(path_rules.rule_of(outer), inner)]
    wider = {path: [outer for outer, inner in nested if inner == path] for path in examples}
    return wider, {path: [inner for outer, inner in nested if outer == path] for path in examples}


def test_a_plan_is_that_of_trying_every_rule_on_every_path():
    random, lines = Random(2), []
    for _ in range(15):
        old, new = a_state(random), a_state(random)
        with mock.patch.object(changes, "IndexedDecider", Decider), mock.patch.object(reach, "_nesting", plain_nesting):
            plain = between(old, new)
        assert between(old, new) == plain
        lines += plain.lines()
    assert any(" but /" in line for line in lines)


@pytest.mark.parametrize("form", ["/repos/acme/{}/issues", "/repos/*/{}", "/simple/{}-*", "/dl/release-*-{}-*.tgz"])
@pytest.mark.parametrize("in_one_rule", [False, True])
def test_twice_the_path_rules_are_twice_the_comparisons(form, in_one_rule, monkeypatch):
    def comparisons(count):
        def rules(first):
            given = [form.format(f"p{number}") for number in range(first, first + count)]
            return http({"paths": given}) if in_one_rule else http(*({"paths": [path]} for path in given))

        tried.clear()
        assert len(between(rules(0), rules(count // 2)).gained) == count // 2
        return len(tried)

    monkeypatch.setattr(samples, "_MAX_PAIRED", 0)  # as with many rules
    tried, matches = [], paths.matches
    monkeypatch.setattr(paths, "matches", lambda rule, path: tried.append(rule) or matches(rule, path))
    assert 0 < comparisons(20) <= 2 * comparisons(10)
