"""`home_files`, from a real home folder through the real receive.sh into a folder that stands for the guest's."""

import json
import os
import pwd
import shutil
import tempfile
import tomllib
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pytest

from airlock.host import files, layout, unprivileged
from airlock.host.guest import first_run
from airlock.host.home import keys, reading, transfer
from airlock.host.journal import Reader
from airlock.host.mounts.sources import add_guest_written
from airlock.host.operations import home_files, lifecycle, provision
from airlock.host.owner import Owner
from airlock.host.state import copied
from airlock.host.state.vault import Vault
from airlock.library.profile import LOGIN_FILES, Invalid, MountPolicy, Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.home_files import read_home_files
from tests.unit.approvals.helpers import use_folder
from tests.unit.host.fake_host import FakeHost
from tests.unit.policy.test_plan import change, state

RANDOM = "a1B2c3D4e5F6g7H8i9J0k1L2"
REAL_EUID = os.geteuid


class Homes:
    """A running sandbox of an owner who is not root, even if the tests are."""

    def __init__(self, monkeypatch, folder, capsys):
        self.host, self.own, self.guest = FakeHost(monkeypatch, folder), folder / "own", folder / "guest"
        self.execs, self._capsys = 0, capsys
        self.own.mkdir(), self.guest.mkdir()
        self.host.bring_to("open")
        user = pwd.getpwuid(os.getuid() or 65534)
        self.host.store.amend(owner=Owner(user.pw_name, str(self.own), user.pw_uid, user.pw_gid))
        monkeypatch.setattr(os, "geteuid", REAL_EUID)
        monkeypatch.setattr(self.host.backend, "command", self._command)

    def _command(self, name, argv, env, user, cwd, piped=False):
        assert user == 1000
        self.execs += 1
        return ["env", f"HOME={self.guest}", *argv]

    def write(self, texts, home=None):
        for name, text in texts.items():
            path = (home or self.own) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(text) if isinstance(text, Path) else path.write_text(text)

    def declare(self, *entries, **changes):
        store = self.host.store
        store.amend(sandbox=replace(store.record().sandbox, home_files=entries, **changes))

    def copy(self, *entries, **changes):
        """What the user is told."""
        self.declare(*entries, **changes)
        self.host.locked(home_files.copy)
        return self._capsys.readouterr().err

    def give_a_guest(self, folder):
        owner = self.host.store.record().owner
        layout.workspaces(owner.uid).mkdir(parents=True)
        layout.workspaces(owner.uid).chmod(0o777)
        unprivileged.run_as(owner, lambda: copied.remember(self.own / folder) or "", 30)

    def arrived(self):
        found = {str(path.relative_to(self.guest)): path for path in self.guest.rglob("*") if path.is_file()}
        return {name: path.read_text() for name, path in found.items() if not name.startswith(".local/state/")}


@pytest.fixture
def homes(monkeypatch, capsys):
    folder = Path(tempfile.mkdtemp())  # pytest's own is closed to other users
    folder.chmod(0o755)
    umask = os.umask(0o022)
    use_folder(monkeypatch, folder)
    yield Homes(monkeypatch, folder, capsys)
    os.umask(umask)
    shutil.rmtree(folder)


def read(*entries):
    return Node.root(list(entries)).read(read_home_files)


def test_entries_get_one_spelling():
    assert read("~/.claude/skills/", "~/.claude//skills", "~/./.vimrc") == ("~/.claude/skills", "~/.vimrc")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        *((login, "holds a login") for login in LOGIN_FILES),
        *(
            (entry, "holds a login")
            for entry in ("~/.ssh/config", "~/.netrc", "~/.claude.json.backup", "~/x/auth.json")
        ),
        *((entry, "contains the login") for entry in ("~/.claude", "~/.config", "~/.local/share", "~/.pi/agent")),
        *((entry, "not a path inside") for entry in ("~", "~/", "/etc/passwd", ".vimrc", "~/a/../.ssh", "~/{{.Name}}")),
        ("~bob/.vimrc", "another user's home"),
        ("~/.claude/*.md", "is a pattern"),
    ],
)
def test_the_controller_refuses(entry, cause):
    with pytest.raises(Invalid, match=cause):
        read(entry)


def test_the_plan_shows_each_as_a_gain_or_a_loss():
    sandbox, revision = state()
    old, new = ((replace(sandbox, home_files=(entry,)), revision) for entry in ("~/.a", "~/.b"))
    assert change(old, new) == [["home file: a copy of the owner's ~/.b"], ["home file: a copy of the owner's ~/.a"]]


def test_files_and_folders_arrive_in_one_exec_and_a_missing_one_is_skipped(homes):
    texts = {".claude/CLAUDE.md": "be brief", ".claude/skills/a b/-n é.md": "x", ".claude/skills/run": "#!/bin/sh"}
    homes.write(texts | {".claude/history.jsonl": "private", ".claude/skills/.git/config": "x"})
    (homes.own / ".claude/skills/run").chmod(0o755)
    assert homes.copy("~/.claude/CLAUDE.md", "~/.claude/skills", "~/.claude/skills/run", "~/.missing") == ""
    assert (homes.arrived(), homes.execs) == (texts, 1)
    assert os.access(homes.guest / ".claude/skills/run", os.X_OK)
    assert homes.host.journalled()[-1] == "home_files_copied"
    assert homes.copy("~/.claude/skills") == "" and homes.host.journalled().count("home_files_copied") == 1


def test_the_guest_is_not_entered_when_none_exists(homes):
    homes.write({".dangling": Path("nowhere")})
    assert (homes.copy("~/.missing", "~/.dangling"), homes.execs) == ("", 0)


def test_they_are_copied_when_the_list_changes_and_at_each_start_and_not_between(homes):
    store = homes.host.store
    homes.write({".a": "1"})
    homes.declare("~/.a")
    assert provision.pending(store.record(), store.revision(), Vault.of(store)) == ["copy the owner's home files"]
    homes.host.locked(lifecycle.start)
    homes.write({".a": "2"})
    homes.host.locked(lifecycle.start)
    assert (homes.arrived(), homes.execs) == ({".a": "1"}, 1)
    homes.host.locked(lifecycle.stop)
    homes.host.locked(lifecycle.start)
    assert homes.arrived() == {".a": "2"}


def test_a_guest_that_is_being_provisioned_gets_none(homes):
    homes.write({".a": "1"})
    homes.host.store.progress(handed_over=False)
    assert (homes.copy("~/.a"), homes.arrived()) == ("", {})


def test_what_the_guest_changed_stays_and_is_named_when_it_misses_something(homes):
    homes.write({"d/both": "1", "d/own": "1", "d/guests": "1", "d/deleted": "1"})
    homes.copy("~/d")
    homes.write({"d/both": "2", "d/own": "2", "d/new": "2", "d/taken": "2", "d/file/x": "2"})
    homes.write({"d/both": "g", "d/guests": "g", "d/taken": "g", "d/file": "g"}, homes.guest)
    (homes.guest / "d/deleted").unlink()
    for _ in range(2):
        said = homes.copy("~/d")
        assert [line.split()[1] for line in said.splitlines()] == ["~/d/both", "~/d/file/x", "~/d/taken"]
    stay = dict.fromkeys(["d/both", "d/guests", "d/taken", "d/file"], "g")
    assert homes.arrived() == stay | {"d/own": "2", "d/new": "2", "d/deleted": "1"}
    homes.write({"d/own": "1"})
    homes.copy("~/d")
    assert homes.arrived()["d/own"] == "1"


@pytest.mark.parametrize("was_copied", ["dots", "other"])
def test_the_links_of_a_dotfile_manager_are_followed(homes, was_copied):
    homes.give_a_guest(was_copied)
    homes.write({"dots/claude/CLAUDE.md": "a", "dots/skills/s.md": "b", "dots/claude/skills": Path("../skills")})
    homes.write({".claude": Path("dots/claude")})
    assert homes.copy("~/.claude/CLAUDE.md", "~/.claude/skills") == ""
    assert homes.arrived() == {".claude/CLAUDE.md": "a", ".claude/skills/s.md": "b"}


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (".claude/.credentials.json", "login files are never copied"),
        ("dots/login", "login files are never copied"),  # where ~/.codex/auth.json leads
        ("dots", "dots/login, which is never copied"),
        (".claude", ".credentials.json, which is never copied"),
        (".ssh/id", ".ssh, which is never copied"),
        (".", "which is never copied"),
        ("work/notes", "denyPaths has"),
        ("shared/planted", "a guest could have planted it"),
        ("skills", "a link to a folder above it"),
        ("skills/link", "Too many levels"),
        ("closed", "Permission denied"),
        ("fifo", "it is a FIFO"),
    ],
)
def test_no_link_brings_in_what_is_denied(homes, target, cause):
    private = (".claude/.credentials.json", "dots/login", ".ssh/id", "work/notes", "closed", "diary")
    homes.write(dict.fromkeys(private, "private") | {"skills/fine": "fine", "skills/link": homes.own / target})
    homes.write({".codex/auth.json": homes.own / "dots/login", "shared/planted": homes.own / "diary"})
    (homes.own / "closed").chmod(0)
    os.mkfifo(homes.own / "fifo")
    add_guest_written([homes.own / "shared"])
    profile = replace(homes.host.store.record().sandbox.profile, mount_policy=MountPolicy(deny_paths=("~/work",)))
    said = homes.copy("~/skills", profile=profile)
    assert "~/skills/link is left out" in said and cause in said
    assert homes.arrived() == {"skills/fine": "fine"}


@pytest.mark.parametrize(
    "target", ["{}/private", "../../private", "../hop", "../here/../private/diary", "../up/private"]
)
def test_a_link_leads_out_of_a_folder_only_if_no_guest_has_had_a_copy_of_it(homes, target):
    homes.write({"private/diary": "private", "dots/skills/fine": "fine", "skills": Path("dots/skills")})
    homes.write({"dots/hop": Path("../private"), "dots/here": Path(), "dots/up": Path("..")})
    homes.write({"dots/skills/ref": Path(target.format(homes.own))})
    homes.give_a_guest("dots")
    assert f"skills/ref is a link out of {homes.own}/dots, and a guest" in homes.copy("~/skills")
    assert "is a link out of" in homes.copy("~/skills/ref/diary")
    assert homes.arrived() == {"skills/fine": "fine"}
    shutil.rmtree(layout.workspaces(""))
    assert homes.copy("~/skills") == "" and "private" in homes.arrived().values()


def test_a_login_under_another_name_and_a_name_with_a_newline_stay(homes):
    homes.write({".codex/auth.json": "private", "d/auth.json.bak": "private", "d/a\nb": "x", "d/fine": "fine"})
    (homes.own / "d/hard").hardlink_to(homes.own / ".codex/auth.json")
    assert len(homes.copy("~/d").splitlines()) == 3
    assert homes.arrived() == {"d/fine": "fine"}


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_NAMES", "MAX_DEPTH"])
def test_an_entry_that_is_too_large_is_left_out_whole(homes, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 3)
    homes.write({"big/a": "1", "big/b/c/d/e": "12345", "small": "123"})
    assert "~/big is left out: with it, home_files would pass" in homes.copy("~/big", "~/small")
    assert homes.arrived() == {"small": "123"}


def test_a_home_that_does_not_answer_and_a_guest_that_fails_are_told_of(homes, monkeypatch):
    homes.write({".a": "1"})
    homes.write({".local": "in the way"}, homes.guest)
    assert "the home files were not copied: it needs tar" in homes.copy("~/.a")
    monkeypatch.setattr(transfer, "READ_SECONDS", 0)
    monkeypatch.setattr(reading.HomeReader, "read", lambda *_: os.read(os.pipe()[0], 1))
    assert "did not end within" in homes.copy("~/.a")


def test_a_file_with_a_key_is_named_and_the_key_is_not(homes):
    files.save(homes.host.store.secrets_file, Vault({"TOKEN": "plain words"}))
    settings = json.dumps({"env": {"ANTHROPIC_API_KEY": "hunter22"}}, indent=1)
    homes.write({".claude/settings.json": settings, "notes.md": "use plain words", "fine.md": "use other words"})
    said = homes.copy("~/.claude/settings.json", "~/notes.md", "~/fine.md")
    assert "~/.claude/settings.json is left out: line 3 seems to hold a key" in said and "~/notes.md" in said
    journal = json.dumps(list(Reader(homes.host.paths.journal).read()))
    assert "~/notes.md is left out" in journal
    assert not any(key in said + journal for key in ("hunter22", "plain words"))
    assert list(homes.arrived()) == ["fine.md"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.json", '{"env": {"ANTHROPIC_AUTH_TOKEN":\n "abcd"}}'),
        ("settings.json", '{"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: abcd"}}'),
        ("settings.json", '{"args": ["--api-key", "abcd"]}'),
        ("settings.json", '{"url": "https://mcp.example/?apiKey=abcd"}'),
        ("settings.json", '{"env": {"A_API_KEY": " abcd "}}'),
        ("settings.json", f'{{"env": {{"GITHUB_TOKEN_RO": "{RANDOM}"}}}}'),
        ("tool.py", f'token = """\n{RANDOM}"""'),
        ("config.toml", 'experimental_bearer_token = "abcd"'),
        ("config.toml", "http_headers = { Authorization = 'Bearer abcd' }"),
        ("config.toml", '# GITHUB_PAT = "abcd"'),
        ("config.toml", 'token = """\nabcd"""'),
        (".npmrc", "//npm.example/:_authToken=abcd"),
        (".gitconfig", '[url "https://me:abcd@git.example/"]'),
        (".bashrc", "export OPENAI_API_KEY=abcd"),
        ("SKILL.md", f"curl -H 'Authorization: Bearer {RANDOM}'"),
        ("SKILL.md", f"my key is sk-ant-api03-{RANDOM}."),
        ("tool.py", f"SECRET = '{RANDOM}'"),
        ("id.pem", f"-----BEGIN PRIVATE KEY-----\n{RANDOM * 3}"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_keys_are_found(name, text, encoding):
    assert keys.line_with_key(PurePosixPath(name), text.encode(encoding), []) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.json", '{"env": {"MAX_THINKING_TOKENS": "31999", "ANTHROPIC_API_KEY": "", "A_TOKEN": "${A}"}}'),
        ("settings.json", '{"deny": ["Bash(gh auth:*)", "Bash(gh auth token:*)"], "apiKeyHelper": "~/bin/key"}'),
        ("settings.json", '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "useToken": true}'),
        ("keybindings.json", '{"key": "ctrl+k"}'),
        ("opencode.json", '{"apiKey": "{env:ANTHROPIC_API_KEY}"}'),
        ("config.toml", 'env_key = "AZURE_OPENAI_API_KEY"\nbearer_token_env_var = "MCP_TOKEN"'),
        (".gitconfig", '[credential]\n\thelper = store\n[url "ssh://git@git.example:22/"]'),
        (".bashrc", 'export GH_TOKEN="$(pass show gh)"'),
        ("SKILL.md", "Set api_key='your-api-key-goes-here', such as sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx"),
        ("tool.py", "token = self.authentication_provider.current_access_token"),
    ],
)
def test_references_and_examples_are_no_keys(name, text):
    assert keys.line_with_key(PurePosixPath(name), text.encode(), ["x"]) is None


NOTATIONS = """
`API_KEY=@`
api_key: `@`
`curl -H "Authorization: Bearer @"`
`curl -H Authorization:Bearer @`
`tool --api-key @`
**API key**: @
**API key:** `@`.
- API key (staging): @
The token is @.
| Secret | `@` |
[docs](https://api.example/?token=@)
curl https://api.example/?api_key=@&q=1
curl https://api.example/?token=short&api_key=@#top
${API_KEY:-@}
${API_KEY:=@}
API_KEY ?= @
api_key: str = "@"
api_key: Optional[str] = b'@'
const API_KEY: &str = "@";
var apiKey string = "@"
os.environ["API_KEY"] = "@"
os.getenv("API_KEY", "@")
connect(token=@)
'api_key' => '@'
<apiKey>@</apiKey>
"GITHUB_TOKEN_RO": "@"
"apiKeyProd": "@"
API_KEY_2=@
BOT_TOKEN=123456:@
SECRET=ab/@+/cd==
"refresh_token": "1//0g-@"
"""
ORDINARY = """
Fixed the token refresh in `@`.
The auth bug came with commit @: see the log.
author: @
token_commit: @
"apiKeyId": "@"
**Auth**: `src/v2/oauth2/handler_v3.py`
token: ~/.cache/@/token
secret: https://git.example/team/app/commit/@
token = getOAuth2TokenV2ForS3Bucket(user)
tokenizer: "bert2bert-l24-h1024-a16-v2"
**API key**: `YOUR_API_KEY_GOES_RIGHT_HERE`
"""


@pytest.mark.parametrize(("lines", "found"), [(NOTATIONS, 1), (ORDINARY, None)], ids=["keys", "ordinary"])
@pytest.mark.parametrize("name", ["SKILL.md", "run.sh"])
def test_a_random_value_counts_in_any_notation_but_only_under_the_name_of_a_key(name, lines, found):
    texts = lines.replace("@", "a1b2c3d4e5f6a7b8c9d0a1b2c3d4").strip().splitlines()
    assert [text for text in texts if keys.line_with_key(PurePosixPath(name), text.encode(), []) != found] == []


def seed(homes, monkeypatch, agent, variable):
    monkeypatch.setattr(Vault, "for_guest", lambda *_: {variable: "placeholder"})
    seeded = first_run.home_files(agent, {variable: "placeholder"})
    homes.write(seeded, homes.guest)
    return seeded


def test_codexs_settings_keep_what_airlock_seeds(homes, monkeypatch):
    seeded = seed(homes, monkeypatch, "codex", "CODEX_API_KEY")
    own = '\ufeffmodel = "m"\r\nsandbox_mode = "read-only"\r\nforced_login_method = "chatgpt"\r\n'
    homes.write({".codex/config.toml": own + '[profiles.p]\r\nsandbox_mode = "read-only"'})
    assert homes.copy("~/.codex/config.toml", agent="codex") == ""
    mine = {"model": "m", "profiles": {"p": {"sandbox_mode": "read-only"}}}
    assert tomllib.loads(homes.arrived()[".codex/config.toml"]) == mine | tomllib.loads(seeded[".codex/config.toml"])


def test_geminis_settings_keep_what_airlock_seeds_and_broken_ones_leave_the_seed(homes, monkeypatch):
    seeded = seed(homes, monkeypatch, "gemini", "GEMINI_API_KEY")
    path = ".gemini/settings.json"
    homes.write({path: "{broken"})
    assert "its settings cannot be read" in homes.copy(f"~/{path}", agent="gemini")
    assert homes.arrived() == seeded
    homes.write({path: '{"url": "http://a", // mine\n "security": {"auth": {"selectedType": "oauth-personal"}}}'})
    assert homes.copy(f"~/{path}", agent="gemini") == ""
    assert json.loads(homes.arrived()[path]) == {"url": "http://a"} | json.loads(seeded[path])


def test_claudes_settings_lose_only_their_way_of_logging_in(homes):
    homes.write({".claude/settings.json": '{"model": "opus", "apiKeyHelper": "~/key", "forceLoginMethod": "claudeai"}'})
    homes.copy("~/.claude/settings.json")
    assert json.loads(homes.arrived()[".claude/settings.json"]) == {"model": "opus"}
