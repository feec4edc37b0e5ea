"""What people and playbooks ask of one sandbox. Callers hold its lock."""

from __future__ import annotations

import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from airlock.host import backends, files, paths, provision, pulse, signatures, units
from airlock.host.instance import Instance
from airlock.host.journal import Journal, Note, Occasion
from airlock.host.paths import SandboxPaths
from airlock.host.states import State, Step
from airlock.host.store import Build, Guest, expiry, load_site, without_expired
from airlock.host.vault import Vault
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Power


@contextmanager
def holding(place: SandboxPaths, wanted: str = "incus") -> Iterator[Instance]:
    # An owner's Ctrl-Z must not leave the lock held.
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    with files.locked(place.lock) as lock:
        yield Instance(place, wanted, lock)


def create(instance: Instance) -> None:
    """An instance that is there is deleted, but only once the new one's image has passed."""
    store, sandbox = instance.store, instance.store.record().sandbox
    image, guard, backend = sandbox.image, sandbox.guard, backends.named(sandbox.backend)
    if guard.require_signed_image or instance.backend.power(instance.name):
        digest, image = backend.image_digest(image, sandbox.type == "virtual-machine")
        if guard.require_signed_image:
            signers = load_site().boundary.image_signers
            signatures.require_signed(Journal.of(instance.place), digest, guard.image_signatures, signers)
    _discard(instance)
    instance.require(Step.CREATE)
    for stale in (instance.place.entry, store.revision_file):
        stale.unlink(missing_ok=True)
    store.amend(guest=Guest(Build.of(sandbox)), created=time.time(), expires=expiry(sandbox))
    instance.backend = backend
    backend.create(replace(instance.machine(store.record(), store.revision().hash), image=image))
    store.note(Note(Occasion.CREATED, subject=image))


def is_sound(instance: Instance) -> bool:
    """Whether it runs, in an airlock whose link is whole."""
    if instance.backend.power(instance.name) in (None, Power.STOPPED) or not instance.booted():
        return False
    return not pulse.pulses([instance.name])[instance.name].link_lost


def start(instance: Instance) -> None:
    instance.require(Step.START)
    store = instance.store
    store.amend(running=True)
    if not is_sound(instance):
        instance.go_up()
        provision.furnish(instance)
        return
    if instance.backend.power(instance.name) is Power.FROZEN:
        instance.backend.thaw(instance.name)
    if not pulse.pulses([instance.name])[instance.name].open:
        instance.switch(store.revision())  # which starts the units that were stopped
        instance.await_lease()
    if provision.pending(store.record(), store.revision(), Vault.of(store)):
        provision.furnish(instance)


def stop(instance: Instance) -> None:
    instance.require(Step.STOP)
    instance.store.amend(running=False)
    instance.go_down()


def _discard(instance: Instance) -> None:
    """Delete the instance with its snapshots. The folders that it had mounted are let go of first."""
    if instance.state() is not State.ABSENT:
        instance.require(Step.REMOVE)
    instance.go_down(force=True)
    instance.backend.delete(instance.name)


def remove(instance: Instance, occasion: Occasion = Occasion.REMOVED, actor: str = "") -> None:
    """The journal and incident reports stay. The record goes last, so that a killed removal is taken up again."""
    place, store = instance.place, instance.store
    _discard(instance)
    units.forget(place)
    shutil.rmtree(place.guard_state, ignore_errors=True)
    (paths.STATE.parent / "airlock-guard" / place.name).unlink(missing_ok=True)
    for stored in set(place.state.iterdir()) - {store.record_file}:
        stored.unlink()
    store.note(Note(occasion, actor=actor))
    shutil.rmtree(place.state)


def expire(instance: Instance) -> None:
    """End what has run out: grants, an open window, or the sandbox itself."""
    store, now = instance.store, time.time()
    stored = store.stored_revision()
    if (kept := without_expired(stored, now)) != stored:
        ended = [Note(Occasion.GRANT_EXPIRED, subject=each.id) for each in stored.grants if each not in kept.grants]
        store.note(*ended, *([Note(Occasion.WINDOW_CLOSED)] if kept.opened != stored.opened else []))
        instance.switch(kept)
    if (store.record().expires or now + 1) <= now and instance.state() is not State.QUARANTINED:
        remove(instance, Occasion.EXPIRED)
