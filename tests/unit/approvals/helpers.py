"""A host's state in a temporary folder, with stopped sandboxes, and the real `airlock` command over it."""

import json
import os
import time
from dataclasses import replace

from click.testing import CliRunner

from airlock.cli import airlock
from airlock.host import files, layout
from airlock.host.backends.interface import Power
from airlock.host.journal import Journal, Reader
from airlock.host.layout import SandboxPaths
from airlock.host.operations import spending
from airlock.host.owner import Owner
from airlock.host.state import proposals
from airlock.host.state.store import Build, Guest, Record, Store
from airlock.host.state.vault import Vault
from airlock.protocol.events import Event, Kind, Verdict
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.reasons import Reason
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import Sandbox
from tests.unit.policy.helpers import NO_HOST, inputs, revision

ALICE, BOB = 1001, 1002


class Stopped:
    """All that a change of policy asks of a backend while the instance is down."""

    runs_as_owner = False

    def power(self, name):
        return Power.STOPPED

    def label(self, name, policy_hash):
        pass

    def enforces_disk_size(self):
        return False


def use_folder(monkeypatch, folder):
    for name in ("STATE", "LOGS", "RUN"):
        monkeypatch.setattr(layout, name, folder / name.lower())
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("airlock.host.files.flush_file_system", lambda folder: None)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr("airlock.host.backends.named", lambda name: Stopped())
    for module in ("host.operations.grants", "host.operations.learning", "cli.proposals", "cli.learn"):
        monkeypatch.setattr(f"airlock.{module}.host_network", lambda: NO_HOST)
    monkeypatch.setattr("airlock.host.operations.learning.discover_registries", lambda name, presets: {})


def run(*arguments, uid=None):
    """As root, or as sudo runs it for an owner."""
    prefix, env = (
        (["--as-owner"], {"SUDO_UID": str(uid), "SUDO_USER": "somebody"}) if uid else ([], {"SUDO_USER": None})
    )
    return CliRunner().invoke(airlock, [*prefix, *arguments], env=env, catch_exceptions=False)


def ask(*arguments, uid=None):
    result = run(*arguments, "--json", uid=uid)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


class Box:
    def __init__(self, name="box", uid=ALICE, guard=None, allow=("pkg.example.com:443",), **options):
        self.store = Store(SandboxPaths(name))
        sandbox = Sandbox(name=name, image="debian", guard=inputs(guard)[0])
        self.store.save(
            Record(
                sandbox,
                replace(Owner.named("nobody"), uid=uid),
                time.time(),
                Guest(Build.of(sandbox), handed_over=True),
            )
        )
        self.enforce(revision(guard, allow, **options))
        files.save(self.store.secrets_file, Vault())
        spending.begin(self.store.paths, self.store.revision())

    def enforce(self, new):
        files.save(self.store.revision_file, new)

    def event(self, *entries, reason="for the build", **fields):
        fields = {"base_hash": self.store.revision().base_hash, **fields}
        return Event(Kind.PROPOSAL, Verdict.ALLOW, Reason.PROPOSAL, detail=reason, entries=entries, **fields)

    def propose(self, *entries, **fields):
        """The id of the newest proposal afterwards."""
        proposals.receive(self.store, [self.event(*entries, **fields)])
        return self.proposals()[-1].id

    def proposals(self):
        return proposals.read(self.store)

    def record(self, *events):
        Journal.of(self.store.paths).append("guard", *events)

    def notes(self, reason):
        return [record for record in Reader(self.store.paths.journal).read() if record.get("reason") == reason]
