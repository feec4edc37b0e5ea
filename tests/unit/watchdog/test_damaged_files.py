"""A real monitor, and the daemon's loops, over damaged files."""

import asyncio

import pytest

from airlock.host import files, layout
from airlock.host.operations import quarantine
from airlock.host.state.vault import Vault
from airlock.protocol.control import Status
from airlock.watchdog import daemon
from airlock.watchdog.config import ConfigCache
from tests.unit.approvals.helpers import Box
from tests.unit.host.stored_files import WAYS, damage
from tests.unit.policy.helpers import NO_HOST
from tests.unit.watchdog.test_monitor import bench  # noqa: F401 - a fixture

# ruff: noqa: F811


@pytest.mark.parametrize("name", ["record", "revision", "secrets", "lease"])
def test_damage_cuts_at_once_and_says_why_and_the_lease_comes_back_with_the_file(bench, name):
    path = getattr(bench.paths, name)

    async def scenario():
        whole = path.read_bytes()
        damage(path, "null")
        await bench.until(lambda: not bench.kernel.leased)
        assert bench.monitor.status().cause.startswith(f"{path} is damaged (it is not a mapping)")
        path.write_bytes(whole)
        await bench.renewal()

    bench.run(scenario)
    assert bench.reasons() == ["lease_opened", "lease_cut", "lease_opened"]


def test_a_deleted_quarantine_record_is_no_release(bench):
    async def scenario():
        quarantine.impose(bench.store, quarantine.new_record("a test", "root"))
        await bench.until(lambda: not bench.kernel.up)
        renewals = bench.kernel.renewals
        bench.paths.quarantine.unlink()
        await bench.until(lambda: "it is missing" in bench.monitor.status().cause)
        assert (bench.kernel.renewals, bench.store.quarantine().cause) == (renewals, "a test")

    bench.run(scenario)


@pytest.mark.parametrize("way", [way for way in WAYS if way != "deleted"])
def test_a_damaged_record_in_the_spool_is_a_quarantine_that_a_release_lifts(bench, way):
    record = quarantine.new_record("a threshold", "watchdog", pause=True)

    def spool():
        files.save(path := bench.paths.spooled(record.incident, record.pause), record)
        damage(path, way)

    async def scenario():
        bench.restart(meanwhile=spool)
        assert not bench.kernel.leased and not (await bench.stored()).pause
        bench.restart(meanwhile=bench.release)
        await bench.renewal()

    bench.run(scenario)


def test_a_guard_with_damaged_files_gives_the_cause_and_none_of_the_figures(bench):
    async def scenario():
        known, renewals = bench.monitor.status().usage, bench.kernel.renewals + 1
        bench.status = Status(error="spent is damaged")
        await bench.until(lambda: bench.monitor._state.cause == "Guard says: spent is damaged")
        assert bench.monitor.status().usage is known and bench.kernel.renewals <= renewals

    bench.run(scenario)


def test_no_error_of_one_sandbox_ends_the_loop_that_serves_all_and_none_shows_a_secret(bench, monkeypatch, capsys):
    async def start_due_jobs(cache):
        served.append(cache.paths.name)
        if len(served) == 4:
            raise asyncio.CancelledError
        if cache.paths.name == "box":
            raise KeyError(Vault.of(cache.store).values["KEY"])

    async def no_pause(seconds):
        pass

    served, watchdog = [], daemon.Watchdog.__new__(daemon.Watchdog)
    Box("neighbour")
    files.save(bench.paths.secrets, Vault({"KEY": "sk-hidden"}))
    watchdog._caches = {paths.name: ConfigCache(paths) for paths in layout.sandboxes()}
    watchdog._network = NO_HOST
    monkeypatch.setattr(daemon, "start_due_jobs", start_due_jobs)
    monkeypatch.setattr(asyncio, "sleep", no_pause)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(watchdog._start_jobs())
    said = capsys.readouterr().err
    assert served == ["box", "neighbour"] * 2 and said.count("KeyError\n") == 1 and "sk-hidden" not in said
