import json

import pytest
from click.testing import CliRunner

from airlock.cli import catalog
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.packages import PACKAGES, native_packages
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.presets import needed_registries, preset_rules
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.registries import Registry, read_registries
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import Resources
from tests.unit.profile.helpers import only_problem, problems, resolve, write

MIRROR = {"pypi": Registry(("https://pip.example/simple/", "http://files.example:8080/"))}


def texts(rules):
    return [str(rule) for rule in rules]


def rules_of(network, registries, *, built_in=True):
    entries = [rule for rule in network.allow if built_in or not rule.built_in]
    return [*entries, *preset_rules(network.presets(built_in=built_in), registries)]


@pytest.mark.parametrize(
    ("name", "allowed", "resources", "tools"),
    [
        ("default", 3, Resources(2, 4 << 30, 20 << 30), 0),
        ("strict", 0, Resources(1, 2 << 30, 10 << 30), 0),
        ("terminal", 3, Resources(2, 4 << 30, 20 << 30), 15),
        ("gui", 3, Resources(2, 4 << 30, 30 << 30), 19),
    ],
)
def test_the_built_in_profiles(tmp_path, name, allowed, resources, tools):
    _, spec = resolve(tmp_path, profiles=[name])
    [mount] = spec.mounts
    assert (mount.host_path, mount.guest_path, mount.writable) == (
        "~/agentctl/workspaces/{{.Name}}",
        "/workspace",
        True,
    )
    assert spec.mount_policy.create_missing and spec.network.deny_lan
    assert (len(rules_of(spec.network, MIRROR)), spec.resources, len(spec.packages)) == (allowed, resources, tools)
    assert set(spec.new_guest_packages) <= set(PACKAGES)
    assert ({"python3-pip", "python3-venv"} <= set(spec.new_guest_packages)) == bool(tools)


def test_dev_adds_tools_and_four_presets_and_changes_nothing_else(tmp_path):
    write(tmp_path / "own.yml", "network: {denyLAN: false}\nresources: {memory: 9GiB}")
    own, both = (resolve(tmp_path, profiles=names)[1] for names in (["own.yml"], ["own.yml", "dev"]))
    assert set(both.network.allow_presets) == {"apt", "pypi", "npm", "github"}
    assert (both.network.allow, both.network.deny_lan, both.mounts, both.resources) == ((), False, (), own.resources)
    assert {"git-lfs", "g++", "python3-venv", "npm", "tmux", "ripgrep", "fd"} < set(both.packages) < set(PACKAGES)


@pytest.mark.parametrize("name", ["dev", "profiles/dev.yml"])
def test_a_file_called_dev_still_means_that_file(tmp_path, name):
    write(tmp_path / "profiles/dev.yml", "packages: [jq]")
    _, spec = resolve(tmp_path, ["profiles"], profiles=[name])
    assert (spec.packages, spec.network.allow_presets) == (("jq",), ())


def test_what_only_built_in_profiles_allow_can_be_left_out(tmp_path):
    _, spec = resolve(tmp_path, profiles=["default"], overrides={"network": {"allowPresets": ["gitlab"]}})
    assert texts(rules_of(spec.network, {}, built_in=False)) == ["gitlab.com:443"]


@pytest.mark.parametrize("order", [["default", "own.yml"], ["own.yml", "default"]])
def test_a_rule_is_not_built_in_once_another_profile_has_it_too(tmp_path, order):
    write(tmp_path / "own.yml", "network: {allow: ['api.anthropic.com:443'], allowPresets: [pypi]}")
    network = resolve(tmp_path, profiles=order)[1].network
    assert rules_of(network, MIRROR, built_in=False) == rules_of(network, MIRROR)


def test_a_disk_size_is_built_in_unless_a_person_wrote_the_one_that_wins(tmp_path):
    for overrides, built_in in (({"memory": "1GiB"}, True), ({"diskSize": "20GiB"}, False)):
        _, spec = resolve(tmp_path, profiles=["default"], overrides={"resources": overrides})
        assert spec.resources.with_defaults().disk_built_in is built_in


def test_the_search_path_comes_before_the_built_in_profiles(tmp_path):
    write(tmp_path / "a/default.yaml", "packages: [jq]")
    write(tmp_path / "b/team.yml", "packages: [git]")
    _, spec = resolve(tmp_path, ["a", "b", "./a"], profiles=["team", "default"])
    assert (spec.packages, spec.mounts) == (("git", "jq"), ())


@pytest.mark.parametrize("other", ["local/org.yml", "org/org.yaml"])
def test_a_name_that_is_found_twice_is_refused(tmp_path, other):
    (tmp_path / "local").mkdir()
    files = [write(tmp_path / name, "packages: []") for name in ("org/org.yml", other)]
    message = only_problem(resolve, tmp_path, ["local", "org"], profiles=["org"]).message
    assert all(str(file) in message for file in files)


def test_a_missing_name_or_folder_is_refused(tmp_path):
    write(tmp_path / "a/team.yml", "packages: []")
    assert "did you mean team?" in only_problem(resolve, tmp_path, ["a"], profiles=["teem"]).message
    assert "no such folder" in only_problem(resolve, tmp_path, ["gone"], profiles=["default"]).message


def test_a_spec_layers_its_profiles_and_overrides_with_paths_relative_to_itself(tmp_path):
    write(tmp_path / "specs/base.yml", "resources: {cpuCores: 4, memory: 1GiB}")
    (tmp_path / "specs/hosts.txt").write_text("a.com")
    body = """
        image: images:debian/13
        profiles: [strict, base.yml]
        overrides: {resources: {cpuCores: 6, diskSize: 1GiB}, network: {allowFile: hosts.txt}}
    """
    write(tmp_path / "specs/s.yml", body, kind="Spec")
    image, spec = resolve(tmp_path, spec="specs/s.yml", overrides={"resources": {"diskSize": "2GiB"}})
    assert (image, spec.resources) == ("images:debian/13", Resources(6, 1 << 30, 2 << 30))
    assert texts(spec.network.allow) == ["a.com"]


def test_the_mistakes_of_a_spec_and_of_its_profiles_come_together(tmp_path):
    write(tmp_path / "bad.yml", "packages: git")
    write(tmp_path / "s.yml", "profiles: [bad.yml]\noverrides: {mount: []}", kind="Spec")
    found = {(problem.file, problem.field) for problem in problems(resolve, tmp_path, spec="s.yml", profiles=["gui"])}
    assert found == {
        ("", "profiles"),
        (f"{tmp_path}/s.yml", "spec.image"),
        (f"{tmp_path}/s.yml", "spec.overrides.mount"),
        (f"{tmp_path}/bad.yml", "spec.packages"),
    }


def test_a_document_needs_its_version_kind_and_name(tmp_path):
    (tmp_path / "p.yml").write_text("apiVersion: v1\nkind: Spec\nmetadata: {name: ''}\n")
    fields = [problem.field for problem in problems(resolve, tmp_path, profiles=["p.yml"])]
    assert fields == ["apiVersion", "kind", "metadata.name"]
    (tmp_path / "empty.yml").write_text("# nothing\n")
    assert "is empty" in only_problem(resolve, tmp_path, profiles=["empty.yml"]).message


def test_a_registry_preset_is_the_hosts_of_the_sites_urls():
    assert texts(preset_rules(["pypi"], MIRROR)) == ["pip.example:443", "files.example:8080"]
    assert texts(preset_rules(["apk"], {"apk": Registry(("http://m.example/alpine",))})) == ["m.example:80"]


def test_an_unresolved_preset_names_the_variable_to_set():
    assert needed_registries(["gemini", "apk", "github", "pypi"]) == ("npm", "pypi")
    with pytest.raises(ValueError, match=r"set sandbox_registries\.npm "):
        preset_rules(["gemini", "pypi"], MIRROR)


def test_registries_are_a_url_a_list_or_a_mapping():
    url = "https://m.example/x/"
    given = {"apt": url, "npm": [url], "pypi": {"urls": [url], "credential": "TOKEN", "username": "ci"}}
    assert Node.root(given).read(read_registries) == {
        "apt": Registry((url,)),
        "npm": Registry((url,)),
        "pypi": Registry((url,), "TOKEN", "ci"),
    }


@pytest.mark.parametrize(
    "registry",
    [
        "https://me:hunter2@m.example/",
        "https://m.example/?key=hunter2",
        "https://m.example/\nhunter2",
        "https://*.m.example/",
        "m.example",
        [],
        {"urls": "https://m.example", "credential": "hunter2-secret"},
        {"urls": "https://m.example", "username": "ci"},
    ],
)
def test_a_faulty_registry_is_refused_without_repeating_a_secret(registry):
    assert "hunter2" not in str(only_problem(Node.root({"npm": registry}).read, read_registries))


def test_neutral_names_become_each_distributions_own():
    names = ["openssh-client", "shellcheck", "git", "libfoo-dev"]
    assert native_packages(names, "apt") == tuple(names)
    assert native_packages(names, "dnf") == ("openssh-clients", "ShellCheck", "git", "libfoo-dev")
    assert [native_packages(["fd"], manager) for manager in ("apt", "apk")] == [("fd-find",), ("fd",)]
    with pytest.raises(ValueError, match="apt, dnf or apk"):
        native_packages(names, "pacman")


def test_the_command_lists_presets_and_packages():
    def run(command, *options):
        return CliRunner().invoke(command, options, catch_exceptions=False).output

    presets = {preset["name"]: preset for preset in json.loads(run(catalog.presets, "--json"))}
    assert presets["gitlab"]["allow"] == [{"domain": "gitlab.com", "ports": [443]}]
    assert presets["pi"]["registries"] == ["npm"]
    assert "(sandbox_registries.apt)" in run(catalog.presets)
    procps = {"name": "procps", "apt": "procps", "dnf": "procps-ng", "apk": "procps"}
    assert procps in json.loads(run(catalog.packages, "--json"))
    assert list(procps.values()) in [line.split() for line in run(catalog.packages).splitlines()]
