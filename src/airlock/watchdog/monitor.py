"""One sandbox's heartbeat. Each has its own task, so a slow one delays no other."""

from __future__ import annotations

import asyncio
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from airlock.host import mounts
from airlock.host.operations import quarantine
from airlock.host.state import proposals
from airlock.host.state.store import QuarantineRecord
from airlock.library.backend import Failure
from airlock.library.policy import HostNetwork
from airlock.protocol.control import Beat, Cut, Status
from airlock.protocol.events import Event, Kind
from airlock.protocol.lease import LeaseStatus
from airlock.watchdog.config import Config, ConfigCache
from airlock.watchdog.guard_client import GuardClient
from airlock.watchdog.jobs import start_due_jobs
from airlock.watchdog.lease import Lease
from airlock.watchdog.recorder import Recorder
from airlock.watchdog.review import review
from airlock.watchdog.thresholds import Alarm, LastMinute

BEATS_PER_TIMEOUT = 4
QUARANTINED = "it is quarantined"


class Monitor:
    def __init__(self, cache: ConfigCache, host_network: Callable[[], HostNetwork]) -> None:
        self._cache, self._paths, self._host_network = cache, cache.paths, host_network
        self._boot = self._paths.watched.stat().st_mtime_ns
        self._last_minute, self._woken = LastMinute(), asyncio.Event()
        self._tripped: QuarantineRecord | None = None  # a quarantine whose mark is not on disk yet
        self._proposed: deque[Event] = deque(maxlen=2 * proposals.MAX_PENDING)  # not filed yet
        self._stamp = ""
        self._replaced: set[str] = set()  # each trips once, so that a release holds
        with ExitStack() as parts:
            self._lease = parts.enter_context(closing(Lease(self._paths, lambda note: self._recorder.record(note))))
            self._recorder: Recorder = parts.enter_context(closing(Recorder(cache, self._react)))
            self._guard = parts.enter_context(closing(GuardClient(self._paths)))
            self._parts = parts.pop_all()
        jobs = (self._run(), self._watch(), self._file_proposals(), self._recorder.keep_synced())
        self._tasks = [asyncio.create_task(job) for job in jobs]

    def is_current(self) -> bool:
        """Whether its airlock still stands, and all its tasks with it."""
        with suppress(FileNotFoundError):
            return self._paths.watched.stat().st_mtime_ns == self._boot and not any(task.done() for task in self._tasks)
        return False

    def close(self) -> None:
        for task in self._tasks:
            if not task.cancel() and (error := task.exception()):
                traceback.print_exception(error)
        self._parts.close()
        if self._tripped:
            asyncio.get_running_loop().run_in_executor(None, self._store_mark, self._tripped)
        if self._proposed:
            asyncio.get_running_loop().run_in_executor(None, proposals.receive, self._cache.store, self._proposed)

    def wake(self) -> None:
        self._woken.set()

    def check_mounts(self, mounted: Collection[Path]) -> None:
        if replaced := set(mounts.replaced_paths(self._paths.staging, mounted)) - self._replaced:
            self._replaced |= replaced
            cause = f"read-only path replaced: {', '.join(sorted(replaced))}; inspect it before you use that folder"
            self._trip(quarantine.new_record(cause, "watchdog"))

    def status(self) -> LeaseStatus:
        is_open, usage = self._lease.runs, self._cache.metrics.usage
        return LeaseStatus(
            is_open, "" if is_open else self._lease.cause, self._stamp, not self._lease.has_link(), usage
        )

    async def _run(self) -> None:
        interval = 0.25
        while True:
            self._woken.clear()
            try:
                config = await self._cache.get()
                interval = min(1, config.revision.timeout_ms / 1000 / BEATS_PER_TIMEOUT)
                await self._beat(config)
            except (Failure, OSError) as error:
                self._lease.cause = str(error)  # and with no renewal, the kernel does the rest
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), interval)

    async def _beat(self, config: Config) -> None:
        if self._tripped:
            await asyncio.to_thread(self._store_mark, self._tripped)
            self._tripped = None
            await start_due_jobs(self._cache)
        await self._lease.secure(config)
        if obstacle := self._obstacle():
            self._lease.revoke(obstacle, seal=obstacle == QUARANTINED)
        status = await self._ask_guard(config, Cut() if obstacle else Beat())
        self._cache.metrics.usage = status.usage
        if self._is_quarantined():
            self._last_minute = LastMinute()  # counts still come in from before the cut, and a release forgives them
            return
        if obstacle:
            return
        if status.error:
            raise Failure(f"Guard says: {status.error}")
        self._lease.renew(config)
        self._heed(
            self._last_minute.check(config.record.sandbox.guard.thresholds, status.usage.bytes_out, time.monotonic())
        )

    def _store_mark(self, mark: QuarantineRecord) -> None:
        quarantine.impose(self._cache.store, mark, "watchdog")

    def _obstacle(self) -> str:
        if self._is_quarantined():
            return QUARANTINED
        if not self._lease.has_link():
            return f"its link is gone; `airlock start {self._paths.name}` restarts it on a new one"
        return self._recorder.trouble()

    def _is_quarantined(self) -> bool:
        return bool(self._tripped) or self._paths.quarantine.exists()

    async def _ask_guard(self, config: Config, command: Beat | Cut) -> Status:
        """The answer of a Guard that enforces the stored revision, with the stored secrets."""
        network = self._host_network()
        expected = (config.revision.digest, f"{config.stamp} {hash(network)}")
        if self._lease.runs:
            self._lease.cause = "Guard does not answer"
        status = await self._guard.send(command)
        if (status.digest, status.stamp) != expected:
            refusal = (await self._guard.send(config.vault.for_guard(config.revision, network, expected[1]))).error
            status = await self._guard.send(command)
            if (status.digest, status.stamp) != expected:
                raise Failure(f"Guard does not take the stored revision: {refusal}")
        self._stamp = config.stamp
        return status

    def _react(self, events: Sequence[Event]) -> None:
        self._last_minute.count(events)
        self._proposed += (event for event in events if event.kind is Kind.PROPOSAL)
        for event in events:
            if event.kind is Kind.CANARY:
                self._trip(quarantine.new_record(f"{event.reason}: {event.rule}", "watchdog"))

    async def _file_proposals(self) -> None:
        """One batch a second, so that a flood costs one thread and one write."""
        while True:
            await asyncio.sleep(1)
            if batch := [self._proposed.popleft() for _ in range(len(self._proposed))]:
                with suppress(Failure, OSError):  # the journal has them, and `airlock proposals` names a damaged file
                    await asyncio.to_thread(proposals.receive, self._cache.store, batch)

    async def _watch(self) -> None:
        while True:
            watcher = None
            with suppress(Failure, FileNotFoundError):  # the heartbeat reports damaged config
                config = await self._cache.get()
                if (watcher := config.record.sandbox.guard.watcher) and not self._is_quarantined():
                    self._heed(await review(self._paths, watcher, config.revision.boundary, config.vault.values))
            await asyncio.sleep(watcher.interval_seconds if watcher else 1)

    def _heed(self, alarm: Alarm | None) -> None:
        if alarm:
            self._recorder.record(alarm.event, alarm.source)
        if alarm and alarm.action != "warn":
            cause = f"{alarm.event.reason}: {alarm.event.detail}"
            self._trip(quarantine.new_record(cause, alarm.source, pause=alarm.action == "pause"))

    def _trip(self, mark: QuarantineRecord) -> None:
        """The cut comes first and waits for no disk."""
        self._lease.revoke(QUARANTINED, seal=True)
        if not self._tripped or self._tripped.pause:
            self._tripped = mark
        self.wake()
