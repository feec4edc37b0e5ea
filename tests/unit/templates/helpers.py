"""A host with templates, over the in-memory backend. Its users are accounts that every Debian machine has."""

import os
import pwd
from dataclasses import replace
from pathlib import Path

from airlock.host import layout, mounts
from airlock.host.apply import converge, declare, self_service
from airlock.host.guest.shell import Shell
from airlock.host.layout import SandboxPaths
from airlock.host.operations import private_copy, sessions
from airlock.host.state import guard_files
from airlock.host.state.store import Copy, Store
from airlock.host.state.vault import Vault
from airlock.library.policy import Decider
from airlock.library.profile import Invalid, Problem
from airlock.protocol.guard_state import Totals
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from tests.unit.approvals.helpers import ask, run
from tests.unit.host import two_sandboxes
from tests.unit.host.fake_images import FakeImages
from tests.unit.policy.helpers import NO_HOST

ALICE, BOB, STRANGER = "daemon", "bin", "sys"
KEY = "ANTHROPIC_API_KEY"
REGISTRIES = {"apt": "https://apt.example/debian", "npm": "https://npm.example"}
HOSTS = ("a.example", "b.example", "c.example")


def uid(user):
    return pwd.getpwnam(user).pw_uid


def template(name="shell", allow=HOSTS[:2], overrides=None, **keys):
    overrides = {"network": {"allow": list(allow)}} | (overrides or {})
    return {"name": name, "image": "debian", "users": [ALICE, BOB], "overrides": overrides} | keys


def claude(**keys):
    return template("claude", agent="claude", **keys)


class Host(two_sandboxes.Host):
    """The mount policy refuses the folders in denyPaths, and a copy arrives with no file moved."""

    def __init__(self, monkeypatch, folder):
        super().__init__(monkeypatch, folder)
        self.entered, self.status, self.while_entered, self._monkeypatch = [], 0, lambda paths: None, monkeypatch
        self.images = FakeImages(self.backend, monkeypatch)
        monkeypatch.delenv(KEY, raising=False)
        monkeypatch.setattr(self_service, "host_network", lambda: NO_HOST)
        monkeypatch.setattr(Shell, "run", lambda _, purpose, *__, **___: "apt" if "manager" in purpose else "")
        monkeypatch.setattr(sessions, "enter", self._enter)
        monkeypatch.setattr(mounts, "check", _check_folders)
        monkeypatch.setattr(mounts, "stage", lambda *_, **__: ())
        monkeypatch.setattr(private_copy, "check", lambda *_: ())
        monkeypatch.setattr(private_copy, "make", _copy)
        monkeypatch.setattr(private_copy, "_final_export", lambda *_: None)
        monkeypatch.setattr("airlock.host.workspace.transfer.Transfer.retire", lambda _: "")

    def offer(self, *templates, sandboxes=(), check_mode=False, **options):
        """The outcomes of both modules by name, as one each."""
        checked = check(
            {"sandboxes": list(sandboxes), "templates": list(templates), "registries": REGISTRIES, **options}, []
        )
        deployment = checked.deployment
        outcomes = declare.Declaration(declare.Request(deployment, checked.secrets, ALICE, check_mode)).run()
        if not any(each.error for each in outcomes):
            request = converge.Request(deployment.sandboxes, ALICE, check_mode, deployment.templates)
            outcomes += converge.converge(request) + self_service.follow(request)
        merged = {}
        for each in outcomes:
            first = merged.setdefault(each.name, replace(each, lines=()))
            error, changed = first.error or each.error, first.changed or each.changed
            lines, warning = first.lines + each.lines, first.warning or each.warning
            merged[each.name] = replace(first, lines=lines, error=error, changed=changed, warning=warning)
        return merged

    def attempt(self, *arguments, user=ALICE, folder="/src/app", key=None):
        with self._monkeypatch.context() as patch:
            patch.setattr(Path, "cwd", lambda: Path(folder))
            if key is not None:
                patch.setenv(KEY, key)
            return run("run", *arguments, uid=uid(user))

    def runs(self, *arguments, **options):
        """The name of the sandbox that it entered."""
        result = self.attempt(*arguments, **options)
        assert result.exit_code == 0, result.output
        return self.entered[-1][0]

    def refuses(self, *arguments, **options):
        """The message. Nothing is entered, and nothing is made."""
        before = self._all_there_is(), len(self.entered)
        result = self.attempt(*arguments, **options)
        assert result.exit_code == 125, result.output
        assert (self._all_there_is(), len(self.entered)) == before
        return result.stderr

    def names(self, user=None):
        return sorted(each["name"] for each in ask("list", uid=user and uid(user)))

    def reaches(self, name):
        decider = Decider(Store(SandboxPaths(name)).revision(), NO_HOST)
        return [host for host in HOSTS if decider.connect(host, 443).allowed]

    def _all_there_is(self):
        stored = {path: path.read_bytes() for path in layout.STATE.parent.rglob("*") if path.is_file()}
        return {path: content for path, content in stored.items() if path.suffix != ".lock"}, list(self.backend.created)

    def _enter(self, paths, argv, env, **options):
        assert KEY not in os.environ or not vault(paths.name).values
        self.entered.append((paths.name, list(argv), env, options))
        self.while_entered(paths)
        return self.status


def record(name):
    return Store(SandboxPaths(name)).record()


def vault(name):
    return Vault.of(Store(SandboxPaths(name)))


def spent(name):
    return guard_files.read_spent(SandboxPaths(name))


def spend(name, tokens=0, **more):
    """As its Guard would count it."""
    added = {"tokens_today": tokens, "tokens_this_month": tokens, **more}
    totals = {field: value + added.get(field, 0) for field, value in vars(spent(name)).items()}
    guard_files.write_spent(SandboxPaths(name), Totals(**totals))


def _check_folders(sandbox, user):
    for mount in (*sandbox.profile.mounts, *filter(None, [sandbox.workspace])):
        if mount.host_path in sandbox.profile.mount_policy.deny_paths:
            raise Invalid([Problem.at(mount.origin, "workspace", f"{mount.host_path} is denied")])


def _copy(instance):
    stored = instance.store.record()
    instance.store.progress(copy=Copy(stored.sandbox.workspace.host_path, stored.owner, arrived=True))
