"""Quarantine: mark and cut at once, then freeze, snapshot and report. Only `release` lifts it."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace

from airlock.host import files, incident, lifecycle, paths, pulse
from airlock.host.gate import Gate
from airlock.host.instance import Instance
from airlock.host.journal import Journal, JournalError, Note, Occasion, Source
from airlock.host.states import Step
from airlock.host.store import Mark, Store
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure, Power


def new_mark(cause: str, actor: str, pause: bool = False) -> Mark:
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    return Mark(f"incident-{stamp}-{int(now % 1 * 1000):03}", cause, actor, now, pause)


def mark(store: Store, new: Mark, source: Source = "operator") -> bool:
    """Whether that is news. It does not wait for the sandbox's lock, which a long installation may hold."""
    with _marking(store):
        if not store.record_file.exists() or ((old := store.mark()) and (new.pause or not old.pause)):
            return False
        files.save(store.place.mark, new)
    with suppress(JournalError):  # a full journal must not stop a quarantine
        occasion = Occasion.PAUSED if new.pause else Occasion.QUARANTINED
        Journal.of(store.place).append(source, Note(occasion, new.cause, actor=new.actor, subject=new.incident))
    return True


def cut(store: Store) -> None:
    """Works with no watchdog too. With one, Guard also closes its flows."""
    if store.place.namespace.exists():
        with suppress(FileNotFoundError), closing(Gate(store.place)) as gate:  # it may be going down just now
            gate.seal()
    pulse.pulses([store.name], wake=True)


def contain(instance: Instance) -> None:
    """Can be repeated, and the watchdog does so until it succeeds. People are told even when Incus is down."""
    store = instance.store
    if not (current := store.mark()):
        return
    cut(store)
    steps, failure = ["The network is cut."], None
    is_news = not current.contained and not current.pause
    try:
        steps.append(_freeze(instance))
    except Failure as error:
        steps.append(f"It could not be frozen yet: {error}")
        failure = Failure(f"{instance.name} is cut off, but could not be frozen: {error}")
    if is_news:
        steps.append(_snapshot(instance, current.incident))
        try:
            incident.write_report(store, current, steps)
        finally:
            incident.announce(store, current)
    if failure:
        raise failure
    with _marking(store):
        if store.mark() == current:
            files.save(store.place.mark, replace(current, contained=True))


def release(instance: Instance, actor: str) -> None:
    instance.require(Step.RELEASE)
    store = instance.store
    with _marking(store):
        lifted = store.mark()
        store.note(Note(Occasion.RELEASED, actor=actor, subject=lifted.incident if lifted else ""))
        store.place.mark.unlink()
        files.flush(store.place.state)
    record = store.record()
    if not (record.running and record.guest.handed_over):
        return
    if lifecycle.is_sound(instance):
        _resume(instance)
    else:
        lifecycle.start(instance)


def _marking(store: Store) -> AbstractContextManager[object]:
    return files.locked(paths.RUN / f".{store.name}.mark.lock")


def _resume(instance: Instance) -> None:
    """The thaw comes last: a guest that trips again at once must find the sandbox's lock free for its next freeze."""
    store = instance.store
    instance.switch(store.stored_revision())  # which starts the units that were stopped
    pulse.wait_for(instance.name, lambda beat: beat.open or store.place.mark.exists(), "get its lease")
    if not store.place.mark.exists() and instance.backend.power(instance.name) is Power.FROZEN:
        instance.backend.thaw(instance.name)


def _freeze(instance: Instance) -> str:
    backend, name = instance.backend, instance.name
    if backend.power(name) is Power.RUNNING:
        backend.freeze(name)
    if backend.power(name) is Power.FROZEN:
        return "The instance is frozen."
    # It may be in the middle of rebooting itself, so leave it no link or mount to come back to.
    instance.go_down(force=True)
    if backend.power(name) is Power.RUNNING:
        raise Failure("it started again")
    return "The instance is stopped."


def _snapshot(instance: Instance, snapshot: str) -> str:
    """A failure is only told: the frozen instance still holds the same files."""
    try:
        if snapshot not in [each.name for each in instance.backend.snapshots(instance.name)]:
            instance.backend.take_snapshot(instance.name, snapshot)
    except Failure as error:
        return f"No snapshot could be taken: {error}"
    return f"The snapshot {snapshot} holds its files."
