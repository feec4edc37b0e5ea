"""Drives one sandbox's `machine`: turns what it observes into events, and carries out the commands. It decides nothing.

A command that need not wait is done inside `_handle`, so a cut waits for no disk and no Guard. The others queue for the
heartbeat's task. Each sandbox has its own, so a slow one delays no other.
"""

import asyncio
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from airlock.host import mounts
from airlock.host.files import Damaged
from airlock.host.journal import EventType, HostEvent
from airlock.host.network.gate import Gate
from airlock.host.operations import quarantine
from airlock.library.backend import Failure
from airlock.library.policy import HostNetwork
from airlock.protocol import events
from airlock.protocol.control import Beat, Cut
from airlock.protocol.lease import LeaseStatus
from airlock.watchdog import machine, review, spool
from airlock.watchdog.config import Config, ConfigCache
from airlock.watchdog.guard_client import GuardClient
from airlock.watchdog.jobs import start_due_jobs
from airlock.watchdog.lease import Lease
from airlock.watchdog.machine import Facts
from airlock.watchdog.recorder import Recorder
from airlock.watchdog.signals import AlarmRaised, Do, Failed, On
from airlock.watchdog.thresholds import Alarm, LastMinute

BEATS_PER_TIMEOUT = 4


class Monitor:
    _config: Config  # as of the last CHECK, which comes before every command that uses it

    def __init__(self, cache: ConfigCache, host_network: Callable[[], HostNetwork]) -> None:
        self._cache, self._paths, self._boot = cache, cache.paths, cache.paths.watched.stat().st_mtime_ns
        self._last_minute, self._woken, self._interval = LastMinute(), asyncio.Event(), 0.25
        self._queue: deque[Do] = deque()
        with ExitStack() as parts:
            self._gate = parts.enter_context(closing(Gate(self._paths)))
            self._lease = parts.enter_context(closing(Lease(self._paths, self._gate, lambda: self._handle(On.EXPIRED))))
            self._state, commands = machine.start(bool(self._lease.end), *spool.load(self._paths))
            self._recorder = parts.enter_context(closing(Recorder(cache, self._on_guard_events)))
            self._guard = parts.enter_context(closing(GuardClient(cache, host_network)))
            self._parts = parts.pop_all()
        self._at_once: dict[Do, Callable[[], None]] = {
            Do.RENEW: self._renew,
            Do.REVOKE: self._lease.revoke,
            Do.SEAL: lambda: self._lease.revoke(seal=True),
            Do.SPOOL: lambda: spool.save(self._paths, self._state.pending[-1], self._state.reported),
            Do.JOURNAL_OPENED: self._journal_opened,
            Do.JOURNAL_CUT: lambda: self._recorder.record(HostEvent(EventType.LEASE_CUT, self._state.cause)),
            Do.JOURNAL_LINK: lambda: self._recorder.record(HostEvent(EventType.REPAIRED, "brought the link up again")),
            Do.ADVERTISE: lambda: self._gate.advertise(self._config.revision.link),
            Do.CHECK_THRESHOLDS: self._check_thresholds,
            Do.RESET_THRESHOLDS: self._last_minute.reset,
            Do.WAKE: self.wake,
        }
        self._queued: dict[Do, Callable[[], Awaitable[None]]] = {
            Do.CHECK: self._check,
            Do.BEAT_GUARD: self._beat_guard,
            Do.CUT_GUARD: self._cut_guard,
            Do.LOAD: self._load,
            Do.LOAD_WITH_LEASE: lambda: self._load(with_lease=True),
            Do.REPAIR: lambda: self._load(is_repair=True),
            Do.STORE: self._store,
            Do.START_JOBS: lambda: start_due_jobs(cache),
        }
        self._carry_out(commands)
        reviews = review.keep_reviewing(cache, self._on_alarm)
        loops = (self._keep_beating(), reviews, self._recorder.keep_synced(), self._recorder.keep_filing_proposals())
        self._tasks = [asyncio.create_task(loop) for loop in loops]

    def is_current(self) -> bool:
        """Whether its airlock is still the same, and all its tasks run."""
        with suppress(FileNotFoundError):
            return self._paths.watched.stat().st_mtime_ns == self._boot and not any(task.done() for task in self._tasks)
        return False

    def close(self) -> None:
        for task in self._tasks:
            if not task.cancel() and (error := task.exception()):
                traceback.print_exception(error)
        self._parts.close()
        for record in self._state.pending:  # one that fails stays in the spool, for the next monitor
            asyncio.get_running_loop().run_in_executor(None, quarantine.impose, self._cache.store, record, "watchdog")

    def wake(self) -> None:
        self._woken.set()

    def status(self) -> LeaseStatus:
        is_open, link_lost, usage = self._lease.runs(), not self._gate.has_link(), self._cache.metrics.usage
        cause = "" if is_open else self._state.cause
        return LeaseStatus(is_open, cause, self._guard.stamp, link_lost, usage, self._guard.renewed)

    # Driving the machine

    async def _keep_beating(self) -> None:
        while True:
            self._woken.clear()
            self._handle(On.HEARTBEAT)
            while self._queue:
                with self._reporting_failure():
                    await self._queued[self._queue.popleft()]()
            timer = asyncio.get_running_loop().call_later(self._interval, self.wake)
            await self._woken.wait()
            timer.cancel()

    def _handle(self, event: machine.Event) -> None:
        self._state, commands = machine.step(self._state, event)
        self._carry_out(commands)

    def _carry_out(self, commands: machine.Commands) -> None:
        for command in commands:
            if command in self._queued:
                self._queue.append(command)
            else:
                with self._reporting_failure():
                    self._at_once[command]()

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except Damaged as damaged:
            self._handle(Failed(str(damaged), On.DAMAGED))
        except (Failure, OSError) as error:
            self._handle(Failed(str(error)))

    # Observations

    def _facts(self, journal_trouble: str = "", guard_refuses: str = "", guard_ready: bool = False) -> Facts:
        link_lost = f"its link is gone; `airlock start {self._paths.name}` restarts it on a new one"
        return Facts(
            expired=self._lease.has_expired(),
            tampered=self._lease.is_tampered(),
            record_found=self._paths.quarantine.exists(),
            link_lost="" if self._gate.has_link() else link_lost,
            journal_trouble=journal_trouble,
            outdated=self._config.ruleset != self._lease.loaded.ruleset,
            guard_refuses=guard_refuses,
            guard_ready=guard_ready,
        )

    def check_mounts(self, mounted: Collection[Path]) -> None:
        if replaced := mounts.replaced_paths(self._paths.staging, mounted):
            cause = f"read-only path replaced: {', '.join(replaced)}; inspect it before you use that folder"
            self._handle(AlarmRaised("quarantine", quarantine.new_record(cause, "watchdog"), frozenset(replaced)))

    def _on_guard_events(self, batch: Sequence[events.Event]) -> None:
        self._last_minute.count(batch)
        for event in batch:
            if event.kind is events.Kind.CANARY:
                record = quarantine.new_record(f"{event.reason}: {event.rule}", "watchdog")
                self._handle(AlarmRaised("quarantine", record))

    def _on_alarm(self, alarm: Alarm) -> None:
        self._recorder.record(alarm.event, alarm.source)
        cause, pause = f"{alarm.event.reason}: {alarm.event.detail}", alarm.action == "pause"
        self._handle(AlarmRaised(alarm.action, quarantine.new_record(cause, alarm.source, pause)))

    # Commands

    async def _check(self) -> None:
        await self._cache.require_whole()
        self._config = await self._cache.get()
        self._interval = min(1, self._config.revision.timeout_ms / 1000 / BEATS_PER_TIMEOUT)
        self._handle(self._facts(journal_trouble=self._recorder.trouble()))

    async def _beat_guard(self) -> None:
        refusal = await self._guard.ask(self._config, Beat())
        self._handle(self._facts(guard_refuses=refusal, guard_ready=True))

    async def _cut_guard(self) -> None:
        await self._guard.ask(self._config, Cut())

    async def _load(self, with_lease: bool = False, is_repair: bool = False) -> None:
        await self._lease.load(self._config.ruleset, with_lease)
        if is_repair:
            self._recorder.record(HostEvent(EventType.REPAIRED, "loaded the compiled ruleset again"))
        self._handle(On.LOADED)

    async def _store(self) -> None:
        await asyncio.to_thread(quarantine.impose, self._cache.store, self._state.pending[0], "watchdog")
        self._handle(On.STORED)

    def _renew(self) -> None:
        if not self._gate.is_up():
            self._gate.set_up(True)
            self._handle(On.LINK_RAISED)
        self._lease.renew(self._config.revision.timeout_ms / 1000)
        self._handle(On.RENEWED)

    def _journal_opened(self) -> None:
        revision = self._config.revision
        self._recorder.record(HostEvent(EventType.LEASE_OPENED, policy_hash=revision.hash, revision=revision.digest))

    def _check_thresholds(self) -> None:
        thresholds = self._config.record.sandbox.guard.thresholds
        if alarm := self._last_minute.check(thresholds, self._guard.usage.bytes_out, time.monotonic()):
            self._on_alarm(alarm)
