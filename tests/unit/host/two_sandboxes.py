"""A host with the sandbox `hurt`, which has every file that a sandbox can have, and its neighbour `fine`.

The commands, a playbook's two steps, the stored files and the watchdog's check of them are real. The instances and the
network exist only in memory, as in `fake_host`.
"""

import asyncio
import os
import shutil
from collections import defaultdict
from dataclasses import replace

from airlock.host import backends, files, layout, mounts, owner
from airlock.host.apply import converge, declare
from airlock.host.backends.interface import Disk
from airlock.host.backends.lima.backend import Lima
from airlock.host.journal import Journal, Reader
from airlock.host.layout import SandboxPaths
from airlock.host.mounts import watching
from airlock.host.network import bpf_loader, lease_status, namespace, units
from airlock.host.operations import doctor, first_boot, instance
from airlock.host.state import proposals
from airlock.host.state.renewals import Renewals
from airlock.host.state.store import Store
from airlock.host.state.watchdog_files import Loaded, Progress, Reported
from airlock.protocol.events import Event, Kind, Verdict
from airlock.watchdog.config import ConfigCache
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from tests.unit.approvals.helpers import ask, run, use_folder
from tests.unit.host.fake_host import FakeBackend
from tests.unit.policy.helpers import NO_HOST

MODEL, KEY = "api.model.example", "sk-not-a-real-key"
GUARD = {
    "model_endpoint": {"host": MODEL, "credential": "model"},
    "credentials": [{"name": "model", "from_env": "KEY"}],
    "budget": {"tokens": 5000},
    "max_model_requests": 9,
    "canaries": {"credentials": ["BAIT"]},
    "watcher": {"api": "anthropic", "url": "https://watch.example/", "model": "small", "tokens_per_day": 777},
}


def entry(name, *allow, **more):
    network = {"allow": list(allow)}
    return {"name": name, "image": "debian", "overrides": {"network": network}, **more}


def inventory(fine_allows=("a.example:443", "b.example:443"), **hurt):
    return [entry("hurt", guard=GUARD, secrets={"KEY": KEY}, **hurt), entry("fine", *fine_allows)]


class Backends:
    """A FakeBackend for each name. `hurt` has Lima's files too."""

    runs_as_owner = True
    images = None

    def __init__(self):
        self.by_name, self.created = defaultdict(FakeBackend), []

    def __getattr__(self, method):
        return lambda name, *more, **options: getattr(self.by_name[name], method)(name, *more, **options)

    def create(self, machine):
        self.created.append(machine.name)
        self.by_name[machine.name].create(machine)

    def define(self, machine):
        if machine.name == "hurt":
            SandboxPaths("hurt").lima.mkdir(parents=True, exist_ok=True)
            Lima().define(machine)

    def delete(self, name):
        self.by_name[name].delete(name)
        shutil.rmtree(SandboxPaths(name).lima, ignore_errors=True)

    def enforces_disk_size(self):
        return True

    def health_checks(self):
        return {}

    def require_free(self, name):
        pass

    def drift(self, machine):
        return []


class Host:
    def __init__(self, monkeypatch, folder):
        use_folder(monkeypatch, folder)
        self.folder, self.backend, self.paths = folder, Backends(), SandboxPaths("hurt")
        self.store, self.last_seen = Store(self.paths), None
        layout.LOGS.mkdir()
        monkeypatch.setattr(backends, "named", lambda name: self.backend)
        monkeypatch.setattr(lease_status, "lease_statuses", self._lease_statuses)
        monkeypatch.setattr(units, "DROP_INS", folder / "units")
        monkeypatch.setattr(owner, "SUDOERS", folder / "sudoers")
        monkeypatch.setattr(mounts, "stage", self._stage)
        monkeypatch.setattr(doctor, "systemctl", lambda *_: "active enabled")
        for module, name in (
            *((namespace, "build"), (namespace, "delete"), (mounts, "unmount")),
            *((os, "chown"), (os, "execvp")),
        ):
            monkeypatch.setattr(module, name, lambda *_: None)
        monkeypatch.setattr("airlock.terminal.piped.run", lambda *_: 0)
        monkeypatch.setattr(units, "systemctl", lambda *_: "")
        monkeypatch.setattr(bpf_loader, "is_supported", lambda: False)
        monkeypatch.setattr("signal.signal", lambda *_: None)
        for module in (instance, first_boot, declare, doctor):
            monkeypatch.setattr(module, "host_network", lambda: NO_HOST)

    def use(self):
        """Both run. `hurt` has a grant, has spent something, and has what the watchdog and Guard would have written."""
        self.play()
        asked = Event(Kind.PROPOSAL, Verdict.ALLOW, entries=("granted.example:443",))
        proposals.receive(self.store, [asked._replace(base_hash=self.store.revision().base_hash)])
        self.succeeds("approve", proposals.read(self.store)[0].id)
        self.spend(tokens=1200)
        self.paths.names.write_bytes(self.paths.names.read_bytes() + b"a.test\n")
        files.save(self.paths.watcher_progress, Progress(1, "2030-01-01", 5, 0))
        files.save(self.paths.renewals, Renewals())
        files.save(self.paths.lease, Loaded("a ruleset", 1))
        files.save(self.paths.reported, Reported(("/src/.git",)))
        files.save(self.paths.run / "excused.json", watching._Excused(("/src/.git",)))

    def spend(self, tokens, settled=True):
        request = Event(Kind.REQUEST, Verdict.ALLOW, "allowed", MODEL, 443)
        transfer = request._replace(kind=Kind.TRANSFER, bytes_in=30, bytes_out=20, tokens=tokens)
        Journal.of(self.paths).append("guard", request, *([transfer] if settled else []))

    def play(self, sandboxes=None, check_mode=False):
        """The plan's lines for `hurt`. Every sandbox must succeed."""
        checked = check({"sandboxes": inventory() if sandboxes is None else sandboxes}, [])
        request = declare.Request(checked.deployment, checked.secrets, "nobody", check_mode)
        outcomes = declare.Declaration(request).run()
        outcomes += converge.converge(converge.Request(checked.deployment.sandboxes, "nobody", check_mode))
        assert not (errors := [each.error for each in outcomes if each.error]), errors
        self.changed = any(each.changed for each in outcomes)
        return "\n".join(line for each in outcomes if each.name == "hurt" for line in each.lines)

    def succeeds(self, *arguments, uid=None):
        result = run(*arguments, uid=uid)
        assert result.exit_code == 0, result.output
        return result.output

    def listed(self):
        return {each["name"]: each for each in ask("list")}

    def power(self):
        return self.backend.power("hurt")

    def stored(self):
        """The files of `hurt`, by name."""
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return {path.name: path for path in found if "hurt" in str(path.relative_to(self.folder))}

    def journalled(self, reason):
        return [record for record in Reader(self.paths.journal).read() if record.get("reason") == reason]

    def watchdog_says(self, name):
        """Why its heartbeat would fail, if it would."""
        try:
            asyncio.run(ConfigCache(SandboxPaths(name)).require_whole())
        except files.Damaged as damaged:
            return str(damaged)
        return ""

    def _stage(self, sandbox, user, staging, served_by_root):
        watching.record(staging, {})
        return (Disk(str(staging / "0"), "/src"),)

    def _lease_statuses(self, names, wake=False):
        return {name: self._lease_status(SandboxPaths(name)) for name in names}

    def _lease_status(self, paths):
        if not paths.watched.exists():
            return lease_status.LeaseStatus()
        status = lease_status.LeaseStatus(not paths.quarantine.exists(), "", Store(paths).stamp())
        return replace(status, usage=self.last_seen if paths.name == "hurt" else None)
