"""The guest's side of prepared images, on BusyBox: setup, scrubbing, and changing an agent's version."""

import base64
import json
import tomllib
from unittest.mock import Mock

import pytest

from airlock.host.guest import agents, clients, first_run
from airlock.host.guest.configuration import configure
from airlock.host.guest.provisioning import run_setup
from airlock.host.guest.scrub import _forms, scrub
from airlock.host.guest.shell import GuestError
from airlock.host.home import from_setup
from airlock.host.operations.provision import write_settings
from airlock.library.profile import Registry
from tests.wire.guest.helpers import CA, settings

PLACEHOLDER = "airlock-placeholder-" + "0f" * 16
# Installs the version that it is asked for, unless that is 9.9.9.
NPM = r"""#!/bin/sh
prefix=$4
for spec; do :; done
version=${spec##*@} folder=$prefix/lib/node_modules/${spec%@*}
mkdir -p $prefix/bin $folder
[ $version != 9.9.9 ] || { echo "No matching version" >&2; exit 1; }
printf '{\n  "version": "%s"\n}\n' $version >$folder/package.json
printf '#!/bin/sh\necho %s\n' $version >$prefix/bin/claude
chmod +x $prefix/bin/claude
"""


@pytest.fixture
def guest(alpine):
    for name, script in (("npm", NPM), ("node", "#!/bin/sh\n"), ("apk", "#!/bin/sh\n")):
        alpine.write(f"/bin/{name}", script)
        alpine.sh(f"chmod +x /bin/{name}")
    return alpine


def test_setup_stops_at_its_first_failure_and_quotes_it_as_text(guest):
    with pytest.raises(GuestError, match=r"said: first \?\[2J\?\?x\?\? \(exit status 1\)$"):
        run_setup(guest.shell, "printf 'first \\033[2J{{x}}'\nfalse\necho second\n")
    assert guest.sh("ls -A /root") == ""


def test_setup_may_name_its_interpreter(guest):
    run_setup(guest.shell, '#!/bin/awk -f\nBEGIN { print "it\'s awk" > "/ran" }\n')
    assert guest.sh("cat /ran") == "it's awk\n"


def test_scrubbing_leaves_the_sources_and_roots_and_no_placeholder_or_ca(guest):
    guest.write("/etc/apk/repositories", "https://alpine.example/v3.22/main\n")
    guest.sh("mkdir -p /tmp /var/tmp /var/log")
    registries = {name: Registry((f"https://mirror.example/{name}",), "TOKEN") for name in ("apk", "npm", "pypi")}
    configure(guest.shell, settings(registries=registries, placeholders={"TOKEN": PLACEHOLDER}))
    run_setup(guest.shell, 'echo "index-url = $PIP_INDEX_URL" | tee /root/pip.conf /tmp/copy /var/log/copy\n')
    search = f"grep -rlF -e {PLACEHOLDER} -e '{CA.splitlines()[3]}' /etc /root /tmp /usr/local /var || true"
    assert {"/etc/apk/repositories", "/root/pip.conf", "/etc/ssl/certs/ca-certificates.crt"} < {
        *guest.sh(search).split()
    }
    scrub(guest.shell, [PLACEHOLDER])
    assert guest.sh(search) == ""
    assert guest.sh("cat /etc/apk/repositories /root/pip.conf /etc/ssl/certs/ca-certificates.crt").splitlines() == [
        *("https://mirror.example/apk/v3.22/main", "index-url = https://mirror.example/pypi", "the image's roots")
    ]


@pytest.mark.parametrize("system", ["alpine", "debian"])
def test_scrubbing_deletes_the_logins_that_setup_copied_and_nothing_beside_them(request, system):
    guest = request.getfixturevalue(system)
    registries = [Registry(("https://npm.example",), "TOKEN", user) for user in ("", "a", "ab", "abc")]
    logins = [
        *(clients.npmrc(registry, {"TOKEN": PLACEHOLDER}).splitlines()[1] for registry in registries),
        f'//npm.example/:_password="{base64.b64encode(PLACEHOLDER.encode()).decode()}"\r',
        f'"//npm.example/:_authToken" "{PLACEHOLDER}"',
        f"  npmAuthToken: {PLACEHOLDER}",
        f"password = {PLACEHOLDER}",
        f"export TOKEN='{PLACEHOLDER}'",
    ]
    others = ["registry=https://npm.example/", "//other.example/:_authToken=its-own"]
    guest.sh("mkdir -p /home /root /usr/local/etc")
    guest.sh("for folder in /home /root /usr/local/etc; do mount -t tmpfs tmpfs $folder; done")  # less to search
    guest.write("/home/agent/.npmrc", "\n".join([others[0], *logins, others[1], ""]))
    guest.write("/home/agent/tool.json", json.dumps({"token": PLACEHOLDER, "flag": f"--token={PLACEHOLDER}"}, indent=1))
    guest.shell.run("scrub", "scrub", ("forget_placeholder", "|".join(_forms(PLACEHOLDER))))
    assert guest.sh("cat /home/agent/.npmrc").splitlines() == others
    assert json.loads(guest.sh("cat /home/agent/tool.json")) == {"token": "", "flag": "--token="}


KEYS = dict.fromkeys(("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"), PLACEHOLDER)
SERVERS = {"mcpServers": {"docs": {"command": "it's ü", "args": ["x" * 100_000]}}}


def test_every_file_that_is_seeded_is_looked_for_after_setup():
    seeded = {path for agent in agents.INSTALLERS for path in first_run.home_files(agent, KEYS)}
    assert seeded == set(first_run.HOME_PATHS)


@pytest.mark.parametrize(
    ("agent", "path", "text", "read"),
    [
        ("claude", ".claude.json", json.dumps(SERVERS), json.loads),
        ("gemini", ".gemini/settings.json", json.dumps(SERVERS), json.loads),
        ("codex", ".codex/config.toml", '[mcp_servers.docs]\ncommand = "docs"\n', tomllib.loads),
    ],
    ids=["claude", "gemini", "codex"],
)
def test_settings_that_setup_left_are_seeded_too_and_are_then_the_users(guest, agent, path, text, read):
    guest.write(file := f"/home/agent/{path}", text)
    from_setup.note(guest.shell)
    write_settings(guest.shell, settings(agent=agent, placeholders=KEYS))
    assert read(guest.sh(f"cat {file}")) == read(text) | read(first_run.home_files(agent, KEYS)[path])
    assert guest.sh(f"stat -c '%u %a' {file}") == "1000 600\n"
    guest.write(file, text + "\n\n")
    write_settings(guest.shell, settings(agent=agent, placeholders=KEYS))
    assert guest.sh(f"cat {file}") == text + "\n\n"


def test_the_ids_of_an_agent_that_setup_ran_are_not_kept(guest):
    state = json.dumps({"userID": "the-builders", "firstStartTime": "the-builders", "theme": "dark"})
    copies = (".claude.json.backup.1", ".claude/backups/one", ".claude/telemetry/one", ".gemini/installation_id")
    for path in (".claude.json", *copies):
        guest.write(f"/home/agent/{path}", state)
    from_setup.note(guest.shell)
    assert guest.sh("grep -rl the-builders /home /etc || true") == ""
    assert json.loads(guest.sh("cat /home/agent/.claude.json")) == {"theme": "dark"}


@pytest.mark.parametrize("text", ["{", "[]", "[" * 100_000], ids=["cut", "list", "deep"])
def test_settings_that_cannot_be_read_are_left(guest, text):
    guest.write("/home/agent/.claude.json", text)
    from_setup.note(guest.shell)
    write_settings(guest.shell, settings(agent="claude", placeholders=KEYS))
    assert guest.sh("cat /home/agent/.claude.json") == text


def test_a_guest_in_which_setup_left_no_settings_gets_its_own_in_one_command(guest):
    from_setup.note(guest.shell)
    guest.run = Mock(wraps=guest.run)
    write_settings(guest.shell, settings(agent="claude", placeholders=KEYS))
    assert guest.run.call_count == 1


def test_an_agent_on_alpine_gets_the_bash_that_it_runs_commands_in(guest):
    guest.write("/bin/apk", '#!/bin/sh\n[ "$1" = add ] && echo "$@" >/added\n')
    agents.install_agent(guest.shell, "claude", "1.0.0")
    assert "bash" in guest.sh("cat /added").split()


def test_a_version_that_cannot_be_installed_leaves_the_one_that_works(guest):
    agents.install_agent(guest.shell, "claude", "1.0.0")
    with pytest.raises(GuestError, match=r"could not install claude 9\.9\.9.*No matching version"):
        agents.install_agent(guest.shell, "claude", "9.9.9")
    assert guest.sh("claude") == "1.0.0\n"
    agents.install_agent(guest.shell, "claude", "1.0.1")
    assert guest.sh("claude; ls -A /opt/airlock") == "1.0.1\nclaude\n"


def test_an_agent_is_carried_over_with_no_registry_and_whole_or_not_at_all(guest, tmp_path):
    agents.install_agent(guest.shell, "claude", "1.0.1")
    agents.export_agent(guest.shell, "claude", archive := tmp_path / "agent.tar")
    agents.install_agent(guest.shell, "claude", "1.0.0")
    guest.sh("rm /bin/npm; touch /opt/airlock/claude/stale")
    (cut := tmp_path / "cut.tar").write_bytes(archive.read_bytes()[:1100])
    with pytest.raises(GuestError, match="could not install claude"):
        agents.import_agent(guest.shell, "claude", cut)
    assert guest.sh("claude") == "1.0.0\n"
    agents.import_agent(guest.shell, "claude", archive)
    assert (
        guest.sh("claude; ls -A /opt/airlock /opt/airlock/claude | grep -e stale -e old -e incoming || true")
        == "1.0.1\n"
    )
    assert [agents.has_agent(guest.shell, "claude", each) for each in ("1.0.1", "1.0.0", "1.0")] == [True, False, False]
