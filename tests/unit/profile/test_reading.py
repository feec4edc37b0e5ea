import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import MAX_RULES, AllowRule
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import decode, encode
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import ProfileSpec, Resources
from ansible_collections.airlock.sandbox.plugins.plugin_utils.yaml_files import load
from tests.unit.profile.helpers import only_problem, problems, resolve, spec_of, write

EVERY_FIELD = """
network:
  denyLAN: false
  allow:
    - domain: Example.com.
      ports: [443, 80]
    - "*.cdn.example:443"
  allowPresets: [github]
  ports: [{host: 8080, guest: 80}, "5353:53/udp"]
  dns: {servers: [10.0.0.53], disabled: true}
resources: {cpuCores: 3, memory: 512MiB, diskSize: 1000000, processes: 99}
mounts:
  - {hostPath: "~/w/{{.Name}}", guestPath: /w, writable: true, readOnlyPaths: [ci]}
mountPolicy: {allowedRoots: [~/w], denyPaths: [~/w/keys], allowHome: false, createMissing: true}
console: {viewer: vnc}
packages: [git, g++]
agents: [claude]
"""


def test_every_field_is_read_and_survives_the_trip_to_the_host():
    spec = spec_of(EVERY_FIELD)
    assert spec.network.allow == (AllowRule("example.com", (80, 443)), AllowRule("*.cdn.example", (443,)))
    assert [(port.listener, port.guest) for port in spec.network.ports] == [("8080/tcp", 80), ("5353/udp", 53)]
    assert spec.resources == Resources(3, 512 << 20, 10**6, 99)
    assert spec.mounts[0].host_path == "~/w/{{.Name}}"
    arrived = decode(ProfileSpec, encode(spec))
    assert arrived == spec
    assert [rule.origin for rule in arrived.network.allow] == ["p.yml:4", "p.yml:6"]


def test_an_empty_spec_is_closed_and_has_the_default_resources():
    spec = spec_of("")
    assert (spec.network.allow, spec.network.deny_lan, spec.mounts) == ((), True, ())
    assert spec.resources.with_defaults() == Resources(2, 4 << 30, 20 << 30, 4096)


def test_every_mistake_comes_in_one_run_with_its_line_and_field():
    found = problems(
        spec_of,
        """
        network:
          denyLan: true
          allow:
            - domain: https://example.com
              ports: [70000]
          allowPresets: [githib]
        resources:
          memory: 4G
          memory: 4GiB
        mounts:
          - guestPath: relative
        """,
    )
    assert sorted((problem.file, problem.line, problem.field) for problem in found) == [
        ("p.yml", 2, "network.denyLan"),
        ("p.yml", 4, "network.allow[0].domain"),
        ("p.yml", 5, "network.allow[0].ports[0]"),
        ("p.yml", 6, "network.allowPresets[0]"),
        ("p.yml", 8, "resources.memory"),
        ("p.yml", 9, "resources.memory"),
        ("p.yml", 11, "mounts[0].guestPath"),
        ("p.yml", 11, "mounts[0].hostPath"),
    ]
    text = "\n".join(map(str, found))
    assert "did you mean denyLAN?" in text
    assert "did you mean github?" in text
    assert "duplicate key, first given on line 8" in text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("network:\n  ports:\n    - 2222:22", "YAML read 2222:22 as the number 133342"),
        ("network:\n  ports: [{host: 2222:22, guest: 22}]", "YAML read 2222:22 as the number"),
        ("network:\n  ports: [{host: 0100, guest: 22}]", "YAML read 0100 as the number 64"),
        ("network:\n  allow:\n    - domain: *.x.com", "leading * for an alias"),
        ("network:\n  allow: [*.x.com]", "leading * for an alias"),
        ("network:\n  allow: [x.com:80,443]", "splits host:80,443 in two"),
        ("network:\n  allow:\n    - [2001:db8::1]:443", "takes [ for a list"),
        ("network:\n  allow:\n    - domain: no", "YAML read no as a boolean"),
        ("packages: [git, yes]", "YAML read yes as a boolean"),
        ("packages: [3.10]", "YAML read 3.10 as a number"),
        ("mounts:\n  - hostPath: ~", "YAML read ~ as no value"),
        ("mountPolicy:\n  denyPaths: [~]", "YAML read ~ as no value"),
        ("mounts:\n  - hostPath: {{.Name}}", "put the value in quotes"),
        ("mounts:\n  - hostPath: /w/{{.Owner}}", "unknown template field"),
        ("```yaml\npackages: [git]\n```", "Markdown fence"),
        ("console:\u00a0{}\npackages: [git]", "no-break space"),
        ("resources: {cpuCores: '2'}", "remove the quotes"),
        ("network:\n\tdenyLAN: true", "indent with spaces"),
        ("network:\n  denyLAN: 'false'", "must be true or false"),
        ("packages: [git]\n---\npackages: [jq]", "second document"),
        ("packages: !!python/tuple [git]", "tag"),
        ("# note\u2028packages: [git]", "control character"),
        ("packages: [--force]", "not a package's name"),
        ("network:\n  ports: ['80:80', '80:81']", "already published"),
        ("network:\n  dns: {servers: [dns.example]}", "not an IP address"),
        ("mounts: [{hostPath: /w, readOnlyPaths: [../x]}]", "not inside the mount"),
        ("mounts: [{hostPath: ~bob/w}]", "another user's home"),
    ],
)
def test_a_trap_gets_a_message_that_names_its_cause(text, cause):
    assert cause in only_problem(spec_of, text).message


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "---\n" + text + "...\n",
        lambda text: "%YAML 1.1\n---\n" + text + "---\n",
        lambda text: text.replace("\n", "  # note\n\n"),
        lambda text: text.rstrip(),
    ],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, saved):
    clean = write(tmp_path / "clean.yml", EVERY_FIELD)
    (tmp_path / "saved.yml").write_bytes(saved(clean.read_text()).encode())
    assert resolve(tmp_path, profiles=["saved.yml"]) == resolve(tmp_path, profiles=["clean.yml"])


def test_anchors_and_merge_keys_change_nothing():
    aliased = """
        network:
          allow: [&a {domain: a.com, ports: &web [80]}, {<<: *a, domain: b.com}, {domain: c.com, ports: *web}]
    """
    assert spec_of(aliased) == spec_of("network: {allow: ['a.com:80', 'b.com:80', 'c.com:80']}")


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"#" * (2**20 + 1), "limit of 1 MiB"),
        (BOMB.encode(), "aliases expand"),
        (b"a: &a [*a]", "no anchor has that name"),
        (b"[" * 500, "nested deeper"),
        ("a: b".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["size", "alias bomb", "cycle", "depth", "encoding"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, content, cause):
    (tmp_path / "p.yml").write_bytes(content)
    assert cause in only_problem(load, tmp_path / "p.yml").message


def test_an_allow_file_is_found_beside_its_profile_and_its_rules_know_their_line(tmp_path):
    write(tmp_path / "team/p.yml", "network: {allow: [a.com], allowFile: hosts.txt}")
    (tmp_path / "team/hosts.txt").write_bytes(
        "\ufeff# why\r\n\r\n  B.com:80,443 # web\r\na.com\r\n#\u2028c.com".encode()
    )
    _, spec = resolve(tmp_path, profiles=["team/p.yml"])
    assert [(str(rule), rule.origin) for rule in spec.network.allow] == [
        ("a.com", f"{tmp_path}/team/p.yml:5"),
        ("b.com:80,443", f"{tmp_path}/team/hosts.txt:3"),
    ]


def test_an_allow_file_may_be_in_the_home_folder_or_beside_the_playbook(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "hosts.txt").write_text("a.com")
    for name in ("~/hosts.txt", "hosts.txt"):
        assert resolve(tmp_path, overrides={"network": {"allowFile": name}})[1].network.allow == (AllowRule("a.com"),)


def test_an_allow_file_from_squid_is_read_and_two_names_on_a_line_are_told_apart(tmp_path):
    overrides = {"network": {"allowFile": "hosts.txt"}}
    (tmp_path / "hosts.txt").write_text("# dstdomain\n.example.com\nexample.org\t# alone\n")
    assert resolve(tmp_path, overrides=overrides)[1].network.allow == (
        AllowRule("*.example.com"),
        AllowRule("example.org"),
    )
    (tmp_path / "hosts.txt").write_text(".example.com\n.example.org example.net\n")
    [problem] = problems(resolve, tmp_path, overrides=overrides)
    assert problem.line == 2 and "one entry a line" in problem.message


def test_every_bad_line_of_an_allow_file_is_named(tmp_path):
    (tmp_path / "hosts.txt").write_text("a.com\n10.0.0.0/8\n\nb.com:ssh\n")
    found = problems(resolve, tmp_path, overrides={"network": {"allowFile": "hosts.txt"}})
    assert [(problem.file, problem.line) for problem in found] == [(f"{tmp_path}/hosts.txt", line) for line in (2, 4)]


def test_a_missing_allow_file_is_named_at_the_line_that_asks_for_it(tmp_path):
    write(tmp_path / "p.yml", "network:\n  allowFile: gone.txt")
    problem = only_problem(resolve, tmp_path, profiles=["p.yml"])
    assert (problem.line, problem.field) == (6, "spec.network.allowFile")
    assert f"{tmp_path}/gone.txt" in problem.message


def test_the_most_rules_load_and_one_more_is_refused_however_it_arrives(tmp_path):
    hosts = [f"h{number}.example" for number in range(MAX_RULES + 1)]
    (tmp_path / "most.txt").write_text("\n".join(hosts[1:]))
    (tmp_path / "more.txt").write_text("\n".join(hosts))
    (tmp_path / "huge.txt").write_text("#" * (4 * 2**20 + 1))
    assert len(resolve(tmp_path, overrides={"network": {"allowFile": "most.txt"}})[1].network.allow) == MAX_RULES
    for options, cause in [
        ({"overrides": {"network": {"allowFile": "more.txt"}}}, "limit is 20,000"),
        ({"overrides": {"network": {"allow": hosts}}}, "limit is 20,000"),
        ({"overrides": {"network": {"allowFile": "most.txt"}}, "profiles": ["default"]}, "limit is 20,000"),
        ({"overrides": {"network": {"allowFile": "huge.txt"}}}, "limit of 4 MiB"),
    ]:
        assert cause in only_problem(resolve, tmp_path, **options).message
