from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.merge import merge
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.render import render_spec
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import read_spec
from tests.unit.profile.helpers import only_problem, spec_of


def merged(*texts):
    return merge([spec_of(text, f"layer{number}.yml") for number, text in enumerate(texts)])


def test_lists_add_up_in_order_and_an_exact_repeat_counts_once():
    first = "{network: {allow: [a.com], allowPresets: [apk], ports: ['1:2']}, mounts: [{hostPath: /a}], packages: [jq]}"
    second = """
        network: {allow: [b.com, A.com], allowPresets: [gitlab, apk], ports: ['1:2/udp', '1:2']}
        mounts: [{hostPath: /b}, {hostPath: /a}]
        packages: [git, jq]
    """
    assert merged(first, second) == spec_of("""
        network: {allow: [a.com, b.com], allowPresets: [apk, gitlab], ports: ['1:2', '1:2/udp']}
        mounts: [{hostPath: /a}, {hostPath: /b}]
        packages: [jq, git]
    """)


def test_a_later_value_wins_unless_it_is_unset():
    first = "{resources: {cpuCores: 4, memory: 1GiB, diskSize: 5GB}, console: {viewer: vnc}}"
    second = "{resources: {cpuCores: 0, memory: 2GiB, diskSize: ''}, console: {viewer: ''}}"
    assert merged(first, second) == spec_of(first.replace("1GiB", "2GiB"))


@pytest.mark.parametrize(
    ("layers", "denied"), [([], True), (["null"], True), (["false", "null"], False), (["false", "true"], True)]
)
def test_deny_lan_is_on_until_a_layer_says_otherwise(layers, denied):
    assert merged(*(f"network: {{denyLAN: {value}}}" for value in layers)).network.deny_lan is denied


@pytest.mark.parametrize(
    ("layers", "result"), [(["null", "null"], None), (["null", "true"], True), (["true", "false", "true"], False)]
)
def test_allow_home_stays_unset_and_false_wins(layers, result):
    assert merged(*(f"mountPolicy: {{allowHome: {value}}}" for value in layers)).mount_policy.allow_home is result


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ("[/srv/a]", "[/srv/a/x, /srv/ab]", ["/srv/a/x"]),
        ("[/srv/a/x]", "[/srv//a/]", ["/srv/a/x"]),
        ("[/srv/a]", "[]", ["/srv/a"]),
        ("[/]", "['~']", ["~"]),
        ("[~/w]", "['~/w/{{ .Name }}']", ["~/w/{{.Name}}"]),
    ],
)
def test_roots_intersect_by_containment(first, second, common):
    spec = merged(*(f"mountPolicy: {{allowedRoots: {roots}}}" for roots in (first, second)))
    assert render_spec(spec)["mountPolicy"]["allowedRoots"] == common


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("mountPolicy: {allowedRoots: [%s]}", "/srv/a", "/srv/ab"),
        ("mountPolicy: {allowedRoots: [%s]}", "/srv/a", "/srv/a/../b"),
        ("network: {dns: {servers: [%s]}}", "10.0.0.1", "10.0.0.2"),
        ("network: {ports: ['%s']}", "80:80", "80:81"),
        ("agents: [%s]", "claude", "codex"),
    ],
)
def test_layers_that_contradict_each_other_are_both_named(template, first, second):
    problem = only_problem(merged, template % first, "packages: [jq]", template % second)
    assert (problem.file, problem.line) == ("layer2.yml", 1)
    assert "layer0.yml:1" in problem.message


def some(*values):
    return st.lists(st.sampled_from(values), max_size=3, unique_by=repr)


def mapping(**fields):
    return st.fixed_dictionaries({}, optional=fields)


FOLDERS = ("/", "/srv", "/srv/a", "/srv/a/", "/srv/a/x", "/srv/ab", "~", "~/w")
LAYER = st.fixed_dictionaries(
    {
        "network": mapping(
            denyLAN=st.booleans(),
            allow=some("a.com", "a.com:443", "*.b.com"),
            allowPresets=some("github", "apt"),
            ports=some("80:80", "80:80/udp", "81:80"),
            dns=mapping(servers=some("10.0.0.1", "10.0.0.2", "fd00::1"), disabled=st.booleans()),
        ),
        "mountPolicy": mapping(
            allowedRoots=some(*FOLDERS), denyPaths=some(*FOLDERS), allowHome=st.booleans(), createMissing=st.booleans()
        ),
        "resources": mapping(cpuCores=st.integers(0, 2), memory=st.sampled_from(["1GiB", "2GB"])),
        "mounts": some({"hostPath": "/a"}, {"hostPath": "/b", "writable": True, "readOnlyPaths": []}),
        "packages": some("git", "jq"),
        "agents": some("claude", "pi"),
    }
)


def combine(*layers):
    """Documents in, a document out; None stands for a contradiction."""
    if None in layers:
        return None
    specs = [Node.root(layer).read(read_spec) for layer in layers]
    try:
        return render_spec(merge(specs))
    except Invalid:
        return None


@settings(max_examples=120)
@given(LAYER, LAYER, LAYER)
def test_merging_is_associative(a, b, c):
    assert combine(combine(a, b), c) == combine(a, combine(b, c)) == combine(a, b, c)


def mountable(policy):
    def under(folder, roots):
        return any(root == "/" or PurePosixPath(folder).is_relative_to(root) for root in roots)

    roots = policy["allowedRoots"] or ["/"]
    return {folder for folder in FOLDERS if under(folder, roots) and not under(folder, policy["denyPaths"])}


@settings(max_examples=120)
@given(LAYER, LAYER)
def test_no_later_layer_widens_the_mount_policy_or_dns(base, later):
    before, after = combine(base), combine(base, later)
    if after is None:
        return
    assert mountable(after["mountPolicy"]) <= mountable(before["mountPolicy"])
    assert before["mountPolicy"].get("allowHome") is not False or after["mountPolicy"]["allowHome"] is False
    old, new = before["network"]["dns"], after["network"]["dns"]
    assert new["disabled"] >= old["disabled"]
    assert not old["servers"] or (new["servers"] and set(new["servers"]) <= set(old["servers"]))
