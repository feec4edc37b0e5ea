"""Quarantine: record and cut at once, then freeze, snapshot and report. Only `release` lifts it."""

import time
from contextlib import closing, suppress
from dataclasses import replace

from airlock.host import files
from airlock.host.backends.interface import Power
from airlock.host.journal import EventType, HostEvent, Journal, JournalError, Source
from airlock.host.network import lease_status
from airlock.host.network.gate import Gate
from airlock.host.operations import incident, lifecycle, renewal
from airlock.host.operations.instance import Instance
from airlock.host.state.states import Step
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.protocol.quarantine import QuarantineRecord, incident_at


def new_record(cause: str, actor: str, pause: bool = False) -> QuarantineRecord:
    now = time.time()
    return QuarantineRecord(incident_at(now), cause, actor, now, pause)


def impose(store: Store, new: QuarantineRecord, source: Source = "operator") -> None:
    """Store the record, unless the sandbox is gone or has one that is as strong.

    It does not wait for the sandbox's lock, which a long installation may hold. It journals under the quarantine lock,
    so that no "quarantined" follows the "released" or "removed" that ended it.
    """
    with store.quarantine_lock():
        old = store.quarantine()
        is_needed = store.paths.exists() and (not old or (old.pause and not new.pause))
        if is_needed:
            _unspool(store, old)
            files.save(store.paths.quarantine, new)
        _unspool(store, new)
        if is_needed:
            reason = EventType.PAUSED if new.pause else EventType.QUARANTINED
            event = HostEvent(reason, new.cause, actor=new.actor, subject=new.incident)
            with suppress(JournalError):  # a full journal must not stop a quarantine
                Journal.of(store.paths).append(source, event)


def _unspool(store: Store, record: QuarantineRecord | None) -> None:
    """A watchdog that was killed as it stored a record leaves it spooled, and would impose it again once it is gone."""
    if record:
        store.paths.spooled(record.incident, record.pause).unlink(missing_ok=True)


def cut(store: Store) -> None:
    """Works with no watchdog too. With one, Guard also closes its flows."""
    if store.paths.namespace.exists():
        with suppress(FileNotFoundError), closing(Gate(store.paths)) as gate:  # it may be going down just now
            gate.seal()
    lease_status.lease_statuses([store.name], wake=True)


def contain(instance: Instance) -> None:
    """Can be repeated, and the watchdog does so until it succeeds. People are told even when Incus is down."""
    store = instance.store
    if not (current := store.quarantine()):
        return
    cut(store)
    steps, failure = ["The network is cut."], None
    needs_report = not current.contained and not current.pause
    try:
        steps.append(_freeze(instance))
    except Failure as error:
        steps.append(f"It could not be frozen yet: {error}")
        failure = Failure(f"{instance.name} is cut off, but could not be frozen: {error}")
    if needs_report:
        try:
            steps.append(_snapshot(instance, current.incident))
        except (Failure, OSError) as error:
            steps.append(f"No snapshot could be taken yet: {error}")
            failure = failure or Failure(f"{instance.name} is cut off and frozen, but has no snapshot yet: {error}")
        try:
            incident.write_report(store, current, steps)
        finally:
            incident.announce(store, current)
    if failure:
        raise failure
    with store.quarantine_lock():
        if store.quarantine() == current:
            files.save(store.paths.quarantine, replace(current, contained=True))


def release(instance: Instance, actor: str) -> None:
    instance.require(Step.RELEASE)
    store = instance.store
    with store.quarantine_lock():
        lifted = store.quarantine()
        store.log(HostEvent(EventType.RELEASED, actor=actor, subject=lifted.incident if lifted else ""))
        _unspool(store, lifted)
        files.remove(store.paths.quarantine)
    if instance.damage():
        return  # it stays shut, until the playbook run that repairs it
    record = store.record()
    if not (record.running and record.guest.handed_over):
        return
    if not lifecycle.is_intact(instance):
        lifecycle.start(instance)
        return
    renewal.catch_up(instance)
    if lifecycle.is_intact(instance):  # unless it was stopped while a command ran
        _resume(instance)


def _resume(instance: Instance) -> None:
    """The thaw comes last: if the guest raises an alarm at once, its next freeze needs the sandbox's lock."""
    store = instance.store
    instance.switch(store.stored_revision())  # which starts the units that were stopped
    lease_status.wait_for(instance.name, lambda lease: lease.open or store.paths.quarantine.exists(), "get its lease")
    if not store.paths.quarantine.exists() and instance.backend.power(instance.name) is Power.FROZEN:
        instance.backend.thaw(instance.name)


def _freeze(instance: Instance) -> str:
    backend, name = instance.backend, instance.name
    if backend.power(name) is Power.RUNNING:
        backend.freeze(name)
    if backend.power(name) is Power.FROZEN:
        return "The instance is frozen."
    # It may be in the middle of rebooting itself, so leave it no link or mount to come back to.
    instance.stop(force=True)
    if backend.power(name) is Power.RUNNING:
        raise Failure("it started again")
    return "The instance is stopped."


def _snapshot(instance: Instance, snapshot: str) -> str:
    if not instance.backend.power(instance.name):
        return "It has no instance to take a snapshot of."
    if snapshot not in [each.name for each in instance.backend.snapshots(instance.name)]:
        instance.backend.take_snapshot(instance.name, snapshot)
        instance.backend.flush(instance.name)
    return f"The snapshot {snapshot} holds its files."
