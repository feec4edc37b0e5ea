"""A real monitor on real files, with its FIFO, journal and control socket. The kernel and Guard are stand-ins."""

import asyncio
import errno
import json
import os
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from airlock.host import files, mounts
from airlock.host.journal import Journal, Reader
from airlock.host.operations import quarantine
from airlock.host.operations.instance import Instance
from airlock.host.state import proposals
from airlock.host.state.boot import Boot, Wiring
from airlock.library.compiler import KEEP_LEASE
from airlock.library.policy import Watcher
from airlock.protocol import control, to_line
from airlock.protocol.control import Configure, Status, Usage
from airlock.protocol.events import Event, Kind, Verdict
from airlock.watchdog import jobs, monitor, review
from airlock.watchdog.config import ConfigCache
from tests.unit.approvals.helpers import Box, use_folder
from tests.unit.policy.helpers import NO_HOST

CANARY = Event(Kind.CANARY, Verdict.DENY, "canary_hostname", rule="vault.example.com")
DENIALS = Event(Kind.DNS, Verdict.DENY, "host_not_allowed", count=11)
GUARD = {"thresholds": {"denials_per_minute": 10, "action": "pause"}, "watchdog_timeout_ms": 60_000}


class Kernel:
    """A `Gate`, whose lease does not run out."""

    def __init__(self):
        self.leased = self.up = False
        self.edits = self.renewals = self.revocations = 0

    def renew(self):
        self.leased, self.renewals = True, self.renewals + 1

    def revoke(self):
        self.leased, self.revocations = False, self.revocations + 1

    def seal(self):
        self.revoke()
        self.up = False

    def load(self, ruleset):
        self.leased, self.edits = ruleset.endswith(KEEP_LEASE), self.edits + 1
        return self.edits

    def generation(self):
        return self.edits

    def is_up(self):
        return self.up

    def set_up(self, up):
        self.up = up

    def has_link(self):
        return True

    def advertise(self, link):
        pass

    def close(self):
        pass


class Bench:
    def __init__(self, monkeypatch):
        self.box, self.kernel, self.jobs, self.monitor = Box(guard=GUARD), Kernel(), [], None
        self.store, self.paths = self.box.store, self.box.store.paths
        self.status, self.disk_is_full, self.disk_is_ready = Status(), False, threading.Event()
        self.writing = threading.Event()
        self.disk_is_ready.set()
        files.save(self.paths.watched, Boot(Wiring.of(self.store.record(), self.store.revision()), ()))
        os.mkfifo(self.paths.events)
        self.fifo, self._save = os.open(self.paths.events, os.O_RDWR), files.save
        monkeypatch.setattr(monitor, "Gate", lambda paths: self.kernel)
        monkeypatch.setattr(jobs, "systemd", self._systemd)
        monkeypatch.setattr(files, "save", self._slow_save)

    def run(self, scenario):
        async def main():
            async with await asyncio.start_unix_server(self._guard, self.paths.control_socket, limit=2**20):
                try:
                    self.restart()
                    await self.renewal()
                    await scenario()
                finally:
                    self.disk_is_ready.set()
                    self.monitor.close()

        asyncio.run(main())

    def kill(self):
        """As after SIGKILL, nothing that it held in memory is stored."""
        if self.monitor:
            for task in self.monitor._tasks:
                task.cancel()
            self.monitor._parts.close()

    def restart(self, meanwhile=lambda: None):
        self.kill()
        meanwhile()
        self.monitor = monitor.Monitor(ConfigCache(self.paths), lambda: NO_HOST)

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():
                self.monitor.wake()
                await asyncio.sleep(0.005)

    async def renewal(self):
        renewals = self.kernel.renewals
        await self.until(lambda: self.kernel.renewals > renewals + 1)

    async def stored(self):
        await self.until(lambda: self.store.quarantine() and self.jobs)
        return self.store.quarantine()

    def report(self, event):
        os.write(self.fifo, event.line())

    def release(self):
        quarantine.release(Instance(self.paths), "root")

    def reasons(self):
        return [record["reason"] for record in Reader(self.paths.journal).read()]

    def _slow_save(self, path, document):
        if path == self.paths.quarantine:
            self.writing.set()
            self.disk_is_ready.wait()
            if self.disk_is_full:
                raise OSError(errno.ENOSPC, "No space left on device")
        return self._save(path, document)

    async def _systemd(self, *argv):
        self.jobs.append(argv[-2:])

    async def _guard(self, reader, writer):
        with suppress(OSError):
            while line := await reader.readline():
                if isinstance(command := control.parse_command(line), Configure):
                    self.status = Status(command.revision.digest, command.stamp, Usage())
                writer.write(to_line(self.status))
        writer.close()


@pytest.fixture
def bench(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket's path
        use_folder(monkeypatch, Path(folder))
        bench = Bench(monkeypatch)
        yield bench
        os.close(bench.fifo)


def test_a_canary_cuts_before_the_disk_answers_and_a_release_gives_the_lease_back(bench):
    async def scenario():
        bench.disk_is_ready.clear()
        bench.report(CANARY)
        await bench.until(bench.writing.is_set)
        assert not (bench.kernel.leased or bench.kernel.up or bench.monitor.status().open)
        bench.disk_is_ready.set()
        assert (await bench.stored()).cause == "canary_hostname: vault.example.com"
        await bench.until(lambda: "quarantined" in bench.reasons())
        bench.release()
        await bench.renewal()

    bench.run(scenario)
    assert bench.jobs == [("contain", "box")]
    assert bench.reasons() == [
        "lease_opened",
        "canary_hostname",
        "lease_cut",
        "quarantined",
        "released",
        "lease_opened",
    ]
    assert bench.box.notes("lease_cut")[0]["detail"] == "it is quarantined"


def test_a_canary_that_arrives_while_a_pause_is_being_stored_is_a_quarantine(bench):
    async def scenario():
        bench.disk_is_ready.clear()
        bench.report(DENIALS)
        await bench.until(bench.writing.is_set)
        bench.report(CANARY)
        await bench.until(lambda: "canary_hostname" in bench.reasons())
        bench.disk_is_ready.set()
        assert not (await bench.stored()).pause

    bench.run(scenario)
    assert bench.reasons()[-2:] == ["paused", "quarantined"]


@pytest.mark.parametrize(("event", "pause"), [(CANARY, False), (DENIALS, True)])
def test_a_record_that_a_full_disk_refused_outlasts_a_kill(bench, event, pause):
    async def scenario():
        bench.disk_is_full = True
        bench.report(event)
        await bench.until(lambda: "No space left" in bench.monitor.status().cause)
        renewals = bench.kernel.renewals
        bench.restart()
        bench.disk_is_full = False
        assert (await bench.stored()).pause == pause
        assert (bench.kernel.renewals, bench.paths.all_spooled()) == (renewals, [])

    bench.run(scenario)


def test_a_damaged_revision_does_not_keep_a_record_from_being_stored(bench):
    async def scenario():
        files.write(bench.store.revision_file, "")
        bench.report(CANARY)
        assert not (await bench.stored()).pause

    bench.run(scenario)


def test_a_release_of_a_replaced_path_outlasts_a_restart_and_another_path_is_a_new_alarm(bench, monkeypatch):
    replaced = ["/src/.git"]
    monkeypatch.setattr(mounts, "replaced_paths", lambda staging, mounted: replaced)

    async def scenario():
        bench.monitor.check_mounts([])
        assert "replaced: /src/.git;" in (await bench.stored()).cause
        bench.release()
        await bench.renewal()
        bench.restart()
        bench.monitor.check_mounts([])
        assert bench.kernel.leased
        await bench.renewal()
        replaced.append("/src/.vscode")
        bench.monitor.check_mounts([])
        assert "/src/.vscode" in (await bench.stored()).cause

    bench.run(scenario)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_release_forgives_what_was_counted_until_then(bench, restarts):
    async def scenario():
        bench.report(DENIALS)
        await bench.stored()
        bench.report(DENIALS)
        await bench.until(lambda: bench.reasons().count("host_not_allowed") == 2)
        bench.release()
        if restarts:
            bench.restart()
        await bench.renewal()
        assert not bench.store.quarantine()
        bench.report(DENIALS)
        assert (await bench.stored()).pause

    bench.run(scenario)


def test_a_release_holds_when_the_watchdog_was_killed_as_it_stored_the_record(bench):
    async def scenario():
        bench.report(CANARY)
        record = await bench.stored()
        files.save(bench.paths.spooled(record.incident, record.pause), record)
        bench.restart(meanwhile=bench.release)
        await bench.renewal()

    bench.run(scenario)
    assert bench.reasons().count("quarantined") == 1


def test_a_restart_goes_on_with_the_lease_file_of_the_released_version(bench):
    file = bench.paths.run / "lease.json"

    def as_released():
        ruleset = json.dumps(json.loads(file.read_text())["ruleset"])
        file.write_text(f'{{"format": 1, "generation": 1, "ruleset": {ruleset}}}\n')
        os.utime(file, (time.monotonic() + 60,) * 2)

    async def scenario():
        revocations = bench.kernel.revocations
        bench.restart(meanwhile=as_released)
        assert bench.monitor.status().open
        await bench.renewal()
        assert (bench.kernel.revocations, bench.kernel.edits) == (revocations, 1)

    bench.run(scenario)
    assert bench.reasons() == ["lease_opened"]


def test_a_lease_file_with_the_time_of_day_is_a_lease_that_ran_out(bench):
    async def scenario():
        bench.restart(meanwhile=(bench.paths.run / "lease.json").touch)
        assert not bench.monitor.status().open
        await bench.renewal()

    bench.run(scenario)
    assert bench.reasons() == ["lease_opened", "lease_cut", "lease_opened"]
    assert bench.box.notes("lease_cut")[0]["detail"] == "the watchdog was not running"


def test_the_lease_file_never_shows_the_time_of_day(bench, monkeypatch):
    file, times, utime = bench.paths.run / "lease.json", [], os.utime

    def as_if_killed_here(*arguments):
        times.extend([file.stat().st_mtime] if file.exists() else [])
        utime(*arguments)

    monkeypatch.setattr(os, "utime", as_if_killed_here)
    bench.run(bench.renewal)
    assert 0 < max(times) <= time.monotonic() + 60


def test_a_changed_ruleset_is_cut_and_repaired(bench):
    async def scenario():
        bench.kernel.edits += 1
        await bench.renewal()

    bench.run(scenario)
    assert bench.reasons() == ["lease_opened", "lease_cut", "repaired", "lease_opened"]
    assert bench.box.notes("lease_cut")[0]["detail"] == "its ruleset was changed"


def test_a_quarantine_is_journalled_before_a_removal_can_begin_and_never_after_one(bench, monkeypatch):
    append, was_locked = Journal.append, []

    def watched_append(*arguments):
        remover = threading.Thread(target=remove)
        remover.start()
        remover.join(0.1)
        was_locked.append((remover, bench.store.record_file.exists()))
        append(*arguments)

    def remove():
        with bench.store.quarantine_lock():
            shutil.rmtree(bench.paths.state)

    monkeypatch.setattr(Journal, "append", watched_append)
    quarantine.impose(bench.store, quarantine.new_record("in time", "root"))
    ((remover, existed),) = was_locked
    remover.join()
    quarantine.impose(bench.store, quarantine.new_record("too late", "root"))
    assert existed and not bench.store.quarantine()
    assert [record["detail"] for record in bench.box.notes("quarantined")] == ["in time"]


def test_a_watcher_that_is_declared_later_begins_to_review(bench, monkeypatch):
    async def note_review(paths, settings, *_):
        reviewed.append(settings)

    async def scenario():
        assert reviewed == []
        record = bench.store.record()
        sandbox = replace(record.sandbox, guard=replace(record.sandbox.guard, watcher=watcher))
        files.save(bench.paths.record, replace(record, sandbox=sandbox))
        await bench.until(lambda: reviewed)

    reviewed, watcher = [], Watcher("https://watcher.example", "openai", "small")
    monkeypatch.setattr(review, "review", note_review)
    bench.run(scenario)
    assert reviewed == [watcher]


def test_each_proposal_is_filed_however_long_the_sandbox_was_idle(bench, monkeypatch):
    async def scenario():
        for count in (1, 2):
            bench.report(Event(Kind.PROPOSAL, Verdict.ALLOW, "proposal", entries=(f"h{count}.example:443",)))
            await bench.until(lambda: len(filed) == count)  # noqa: B023 - awaited at once

    filed = []
    monkeypatch.setattr(proposals, "receive", lambda store, batch: filed.extend(each.entries[0] for each in batch))
    bench.run(scenario)
    assert filed == ["h1.example:443", "h2.example:443"]
