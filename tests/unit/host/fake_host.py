"""The real commands and stored files, over a backend, a network and a watchdog that exist only in memory."""

import os
import time
from contextlib import nullcontext

from airlock.host import backends, files
from airlock.host.backends.interface import Backend, Power, Snapshot
from airlock.host.journal import Reader
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status, namespace, units
from airlock.host.operations import first_boot, instance, lifecycle
from airlock.host.owner import Owner
from airlock.host.state.store import Build, Guest, Record, Store
from airlock.host.state.vault import Vault
from airlock.library.backend import Result
from airlock.library.profile import Sandbox
from tests.unit.approvals.helpers import ask, run
from tests.unit.policy.helpers import NO_HOST, inputs

NAME = "in-memory"


class FakeBackend:
    runs_as_owner = False
    images = None
    has_failed = Backend.has_failed

    def __init__(self):
        self.state, self.taken = None, []

    def power(self, name):
        return self.state

    def create(self, machine):
        self.state = Power.STOPPED

    def start(self, name):
        assert self.state is Power.STOPPED
        self.state = Power.RUNNING

    def stop(self, name, force=False):
        self.state = Power.STOPPED

    def freeze(self, name):
        self.state = Power.FROZEN

    def thaw(self, name):
        self.state = Power.RUNNING

    def settle(self, name):
        pass

    def flush(self, name):
        pass

    def delete(self, name):
        self.state, self.taken = None, []

    def snapshots(self, name):
        return [Snapshot(snapshot, "") for snapshot in self.taken]

    def take_snapshot(self, name, snapshot):
        self.taken.append(snapshot)

    def delete_snapshot(self, name, snapshot):
        self.taken.remove(snapshot)

    def restore_snapshot(self, name, snapshot):
        assert self.state is Power.STOPPED

    def run(self, name, argv, stdin="", timeout=60):
        assert self.state is Power.RUNNING
        return Result(0, "", "")

    def command(self, name, argv, env, user, cwd, piped=False):
        return list(argv)

    def enforces_disk_size(self):
        return False

    def making_room(self, name):
        return nullcontext()

    def is_full(self, name):
        return False

    def undeclared_devices(self, name):
        return []

    def define(self, machine):
        pass

    def label(self, name, policy_hash):
        pass


class FakeHost:
    """It holds one sandbox, which is declared and has no instance yet."""

    def __init__(self, monkeypatch, folder):
        self.paths, self.backend, self.guard_runs = SandboxPaths(NAME), FakeBackend(), False
        self.store = Store(self.paths)
        monkeypatch.setattr(backends, "named", lambda name: self.backend)
        monkeypatch.setattr(lease_status, "lease_statuses", self._lease_statuses)
        monkeypatch.setattr(units, "DROP_INS", folder / "units")
        monkeypatch.setattr(units, "run", lambda *_: setattr(self, "guard_runs", True))
        monkeypatch.setattr(units, "stop", lambda *_: setattr(self, "guard_runs", False))
        for module, name in ((namespace, "build"), (namespace, "delete"), (os, "chown"), (os, "execvp")):
            monkeypatch.setattr(module, name, lambda *_: None)
        monkeypatch.setattr("airlock.terminal.piped.run", lambda *_: 0)
        monkeypatch.setattr("signal.signal", lambda *_: None)
        for module in (instance, first_boot):
            monkeypatch.setattr(module, "host_network", lambda: NO_HOST)
        sandbox = Sandbox(name=NAME, image="debian", guard=inputs(None)[0])
        self.store.save(Record(sandbox, Owner.named("nobody"), time.time(), Guest(Build.of(sandbox))))
        files.save(self.store.secrets_file, Vault())

    def bring_to(self, state):
        """By the steps that lead there on a real host. Every instance has the snapshot `old`."""
        if state == "absent":
            return
        self.locked(lifecycle.create)
        self.backend.taken.append("old")
        if state == "provisioning":
            return
        self.locked(first_boot.first_boot)
        self.locked(lifecycle.start)
        if state == "cut":
            self.guard_runs = False
        elif state != "open":
            self.succeeds({"stopped": "stop {}", "quarantined": "quarantine {}"}[state])

    def locked(self, step):
        with lifecycle.holding(self.paths) as held:
            return step(held)

    def airlock(self, command, **options):
        return run(*command.format(NAME).split(), **options)

    def succeeds(self, command):
        result = self.airlock(command)
        assert result.exit_code == 0, result.output

    def state(self):
        return ask("status", NAME)["state"] if self.paths.state.exists() else "removed"

    def journalled(self):
        return [record["reason"] for record in Reader(self.paths.journal).read()]

    def _lease_statuses(self, names, wake=False):
        leased = self.guard_runs and self.paths.watched.exists() and not self.paths.quarantine.exists()
        return dict.fromkeys(names, lease_status.LeaseStatus(open=leased, stamp=self.store.stamp()))
