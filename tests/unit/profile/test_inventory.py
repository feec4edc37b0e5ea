import json
from pathlib import Path

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import decode, encode
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.mounts import Mount
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import as_variables, read_inventory
from tests.unit.profile.helpers import only_problem, problems, write

BOX = {"name": "box", "image": "images:debian/13"}
POLICY = "version: 1\nnetwork:\n  egress:\n    - {host: a.example, port: 443}\n"


@pytest.fixture
def read(tmp_path):
    def read(*instances, path=(), required=()):
        options = {"sandboxes": list(instances), "profile_path": list(path), "required_profiles": list(required)}
        return read_inventory(as_variables(options), [tmp_path, tmp_path / "inventory"])[0]

    return read


def test_a_name_and_an_image_give_a_sandbox_with_no_network_and_no_mounts(read):
    [sandbox] = read(BOX)
    assert sandbox == Sandbox("box", image="images:debian/13")


def test_every_key_reaches_the_host_except_the_secrets(read, tmp_path):
    (tmp_path / "policy.yml").write_text(POLICY)
    keys = {"type": "container", "agent": "claude", "agent_auth": "token", "env": {"A": "{{ b }}"}, "owner": "alice"}
    keys |= {"nesting": True, "state": "stopped", "backend": "incus"}
    more = {"profiles": ["default"], "ttl": "8h", "guard": {"policy": "policy.yml"}, "secrets": {"KEY": "hunter2"}}
    [sandbox] = read(BOX | keys | more)
    assert {key: getattr(sandbox, key) for key in keys} == keys
    assert sandbox.ttl_seconds == 8 * 3600
    assert [(rule.host, rule.origin) for rule in sandbox.guard.policy.egress] == [
        ("a.example", f"{tmp_path}/policy.yml:4")
    ]
    sent = json.dumps(encode(sandbox))
    assert "hunter2" not in sent
    assert decode(Sandbox, json.loads(sent)) == sandbox


def test_workspace_replaces_only_the_built_in_folder(read):
    overrides = {"mounts": [{"hostPath": "/data"}]}
    [sandbox] = read(BOX | {"profiles": ["default", "terminal"], "workspace": "~/app", "overrides": overrides})
    assert (sandbox.profile.mounts, sandbox.workspace) == ((Mount("/data"),), Mount("~/app", "/workspace"))
    assert decode(Sandbox, encode(sandbox)) == sandbox


def test_a_copy_brings_git_and_a_live_workspace_does_not(read):
    [copied] = read(BOX | {"workspace": {"hostPath": "~/app"}})
    [live] = read(BOX | {"workspace": {"hostPath": "~/app", "live": True}})
    assert (copied.profile.packages, copied.profile.mounts) == (("git",), ())
    assert (live.profile.packages, live.workspace) == ((), None)
    assert live.profile.mounts == (Mount("~/app", "/workspace", writable=True),)


@pytest.mark.parametrize("live", [False, True])
def test_only_a_create_missing_that_a_person_wrote_makes_a_workspace(read, live):
    def must_exist(**keys):
        [sandbox] = read(BOX | {"profiles": ["default"], "workspace": {"hostPath": "~/ap", "live": live}} | keys)
        return (sandbox.workspace or sandbox.profile.mounts[0]).must_exist

    assert must_exist()
    assert not must_exist(overrides={"mountPolicy": {"createMissing": True}})


def test_a_live_workspace_can_choose_its_read_only_paths(read):
    workspace = {"hostPath": "~/app", "live": True, "readOnlyPaths": []}
    [sandbox] = read(BOX | {"profiles": ["default"], "workspace": workspace})
    assert sandbox.profile.mounts == (Mount("~/app", "/workspace", writable=True, read_only_paths=()),)


def test_required_profiles_come_first_in_every_sandbox_and_cannot_be_widened(read, tmp_path):
    write(tmp_path / "inventory/org/base.yml", "mountPolicy: {allowHome: false}\npackages: [jq]")
    write(tmp_path / "s.yml", "image: img\noverrides: {packages: [git]}", kind="Spec")
    wider = {"overrides": {"mountPolicy": {"allowHome": True}, "packages": ["git"]}}
    for sandbox in read(BOX | wider, {"name": "other", "spec": "s.yml"} | wider, path=["org"], required=["base"]):
        assert (sandbox.profile.mount_policy.allow_home, sandbox.profile.packages) == (False, ("jq", "git"))


def test_an_absent_sandbox_needs_only_its_name_and_none_of_its_files(read):
    gone = read({"name": "a", "state": "absent"}, {"name": "b", "state": "absent", "profiles": ["deleted.yml"]})
    assert gone == (Sandbox("a", state="absent"), Sandbox("b", state="absent"))


@pytest.mark.parametrize(
    ("keys", "field", "cause"),
    [
        *(({"name": name}, "name", "not a sandbox's name") for name in ("1a", "a-", "a_b", "a.b", "a\n", "a" * 41)),
        ({"name": None}, "name", "is required"),
        ({"image": None}, "image", "is required"),
        ({"image": "--vm"}, "image", "not an image"),
        ({"profile": ["default"]}, "profile", "did you mean profiles?"),
        ({"profiles": "default"}, "profiles", "must be a list"),
        ({"backend": "lima", "type": "container"}, "type", "Lima runs only virtual machines"),
        ({"backend": "lima", "nesting": True}, "nesting", "is for containers"),
        ({"backend": "lima", "overrides": {"resources": {"processes": 9}}}, "backend", "resources.processes"),
        ({"state": "running"}, "state", "not known"),
        ({"type": "virtual-machine", "nesting": True}, "nesting", "is for containers"),
        ({"agent": "codex", "overrides": {"agents": ["claude"]}}, "agent", "not among the agents"),
        ({"agent_auth": "token"}, "agent_auth", "without an agent"),
        ({"workspace": "./app"}, "workspace", "is relative"),
        ({"workspace": {"hostPath": "~/app", "readOnlyPaths": []}}, "workspace.readOnlyPaths", "add live: true"),
        ({"env": {"A-B": "c"}}, "env.A-B", "not a variable's name"),
        ({"env": {"A": 1}}, "env.A", "put it in quotes"),
        ({"env": {"A": "b\nC=d"}}, "env.A", "line break"),
        ({"env": {"A": "b" * 200_000}}, "env", "over 96 KiB in all"),
        ({"env": {"A": "b" * 50_000, "B": "'" * 10_000}}, "env", "over 96 KiB in all"),
        ({"env": {"A": "b"}, "secrets": {"A": "c"}}, "env", "also a secret"),
        ({"owner": "-rf"}, "owner", "not a user's name"),
        ({"ttl": 8}, "ttl", "has no unit"),
        ({"guard": {"policy": "gone.yml"}}, "guard.policy", "no such file"),
    ],
)
def test_a_faulty_key_is_named(read, keys, field, cause):
    problem = only_problem(read, BOX | keys)
    assert problem.field == f"sandbox_instances[0].{field}"
    assert cause in problem.message


@pytest.mark.parametrize("secrets", ["K=4242", ["4242"], {"K": 4242}, {"K": ["4242"]}, {"K=4242": None}])
def test_a_secret_of_the_wrong_shape_is_refused_unseen(read, secrets):
    assert "4242" not in str(only_problem(read, BOX | {"secrets": secrets}))


def test_a_policy_file_keeps_its_own_lines_and_may_not_be_empty(read, tmp_path):
    (tmp_path / "twice.yml").write_text(POLICY + "version: 1\nlimit: {}\n")
    found = problems(read, BOX | {"guard": {"policy": "twice.yml"}})
    assert [(Path(problem.file).name, problem.line) for problem in found] == [("twice.yml", 5), ("twice.yml", 6)]
    (tmp_path / "empty.yml").touch()
    assert any("is empty" in problem.message for problem in problems(read, BOX | {"guard": {"policy": "empty.yml"}}))


def test_image_and_spec_exclude_each_other(read, tmp_path):
    write(tmp_path / "s.yml", "image: img", kind="Spec")
    assert "cannot be given with spec" in only_problem(read, BOX | {"spec": "s.yml"}).message


def test_names_and_published_ports_are_unique_on_a_host(read):
    def publishing(name, port):
        return BOX | {"name": name, "overrides": {"network": {"ports": [port]}}}

    assert len(read(publishing("a", "80:80"), publishing("b", "80:80/udp"))) == 2
    assert "and so does a" in only_problem(read, publishing("a", "80:80"), publishing("b", "80:81")).message
    assert "already that of sandbox_instances[0]" in only_problem(read, BOX, BOX | {"name": "BOX"}).message


def test_a_path_that_exists_beside_both_playbook_and_inventory_is_refused(read, tmp_path):
    write(tmp_path / "inventory/p.yml", "packages: [jq]")
    assert read(BOX | {"profiles": ["p.yml"]})[0].profile.packages == ("jq",)
    write(tmp_path / "p.yml", "packages: [git]")
    assert "is both" in only_problem(read, BOX | {"profiles": ["p.yml"]}).message


def test_each_file_is_read_and_reported_once(read, tmp_path, monkeypatch):
    write(tmp_path / "p.yml", "network: {allowFile: hosts.txt}\npackages: jq")
    (tmp_path / "hosts.txt").write_text("a.com")
    (tmp_path / "policy.yml").write_text(POLICY)
    keys = {
        "profiles": ["p.yml"],
        "guard": {"policy": "policy.yml"},
        "overrides": {"network": {"allowFile": "hosts.txt"}},
    }
    names, real_open = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *args: names.append(path.name) or real_open(path, *args))
    assert only_problem(read, *(BOX | keys | {"name": f"box{number}"} for number in range(5))).field == "spec.packages"
    assert sorted(names) == ["hosts.txt", "p.yml", "policy.yml"]
