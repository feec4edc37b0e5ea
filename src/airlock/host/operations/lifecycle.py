"""What people and playbooks ask of one sandbox. Callers hold its lock."""

import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from airlock.host import backends, files, layout
from airlock.host.backends.interface import Machine, Power
from airlock.host.journal import EventType, HostEvent, Journal
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status, units
from airlock.host.operations import images, inheritance, private_copy, provision, renewal, signatures, unused_logins
from airlock.host.operations.instance import Instance
from airlock.host.operations.private_copy import KeptWork, NotKept
from airlock.host.state.boot import Wiring
from airlock.host.state.images import Image, Role
from airlock.host.state.states import State, Step
from airlock.host.state.store import Build, Guest, expiry, without_expired
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure

RETRY_SECONDS = 3600


@contextmanager
def holding(paths: SandboxPaths, wanted: str = "") -> Iterator[Instance]:
    # An owner's Ctrl-Z must not leave the lock held.
    before = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        with files.locked(paths.lock) as lock:
            yield Instance(paths, wanted, lock)
    finally:
        signal.signal(signal.SIGTSTP, before)  # or a command that is started later would inherit that


def create(instance: Instance) -> None:
    """From its prepared image, if any. An instance that is there is deleted once the new one's image has passed."""
    record = instance.store.record()
    with images.using(record) as image:
        if image:
            _create_from_prepared(instance, image)
        elif record.origin:
            raise Failure(f"the image of the template {record.origin.template} is gone; {images.CURE}")
        else:
            create_from_base(instance)


def create_from_base(instance: Instance) -> None:
    sandbox = instance.store.record().sandbox
    image = sandbox.image
    if sandbox.guard.require_signed_image or instance.backend.power(instance.name):
        digest, image = backends.named(sandbox.backend).image_digest(image, sandbox.type == "virtual-machine")
        signatures.require_if_asked(Journal.of(instance.paths), digest, sandbox)
    machine = _begin_anew(instance, Guest(Build.of(sandbox)))
    instance.backend.create(replace(machine, image=image))
    instance.store.log(HostEvent(EventType.CREATED, subject=image))


def _create_from_prepared(instance: Instance, image: Image) -> None:
    record = instance.store.record()
    sandbox = record.sandbox
    signatures.require_if_asked(Journal.of(instance.paths), image.base, sandbox)
    guest = Guest(
        Build.of(sandbox),
        discovered=images.registries_for(sandbox, image),
        packages=record.packages,
        agent=sandbox.agent,
        agent_version=sandbox.agent_version,
        prepared=image.name,
    )
    machine = _begin_anew(instance, guest)
    shelf = instance.backend.images
    assert shelf
    if not (record.origin and shelf.take(Role.SPARE.of(image.id), machine)):
        shelf.copy(image.name, machine)
    detail = f"from {image.name}, which {Role.BUILDER.of(image.id)} prepared from {image.base}"
    instance.store.log(HostEvent(EventType.CREATED, detail, subject=sandbox.image))


def _begin_anew(instance: Instance, guest: Guest) -> Machine:
    store, sandbox = instance.store, instance.store.record().sandbox
    with _deleting(instance, sandbox.force):
        for stale in (instance.paths.entry, store.revision_file):
            files.remove(stale)
        store.amend(guest=guest, created=time.time(), expires=expiry(sandbox), overdue="")
    instance.backend = backends.named(sandbox.backend)
    return instance.machine(store.record(), store.revision().hash)


def is_intact(instance: Instance) -> bool:
    """Whether it runs with the mounts that are declared, in an airlock whose link is whole."""
    boot, store = instance.booted(), instance.store
    if instance.backend.power(instance.name) in (None, Power.STOPPED) or not boot:
        return False
    if boot.wiring != Wiring.of(store.record(), store.revision()):
        return False
    return not lease_status.lease_statuses([instance.name])[instance.name].link_lost


def start(instance: Instance) -> None:
    instance.require(Step.START)
    if renewal.run_all(instance):
        instance.require(Step.START)
    store = instance.store
    store.amend(running=True)
    if not is_intact(instance):
        instance.start()
        provision.configure_guest(instance)
        return
    if instance.backend.power(instance.name) is Power.FROZEN:
        instance.backend.thaw(instance.name)
    if not lease_status.lease_statuses([instance.name])[instance.name].open:
        instance.switch(store.revision())  # which starts the units that were stopped
        instance.await_lease()
    if instance.is_booting() or provision.pending(store.record(), store.revision(), Vault.of(store)):
        provision.configure_guest(instance)


def stop(instance: Instance) -> None:
    instance.require(Step.STOP)
    files.unless_damaged(partial(instance.store.amend, running=False))
    instance.stop()


@contextmanager
def _deleting(instance: Instance, force: bool, for_ttl: bool = False) -> Iterator[KeptWork]:
    """Keeps the guest's work, stops it, and deletes it with its snapshots. The block then clears its records.

    A quarantine does not wait for the sandbox's lock, so one may come at any moment. Until the guest has stopped, the
    quarantine wins and nothing is deleted. From then on it waits for the end of the block.
    """
    instance.require(Step.REMOVE)
    if instance.state() is State.DAMAGED:
        instance.stop()  # which clears what is under /run, so that damage there does not keep its work from being read
    with ExitStack() as to_the_end:
        with private_copy.keeping_work(instance, force) as work:
            instance.require(Step.REMOVE)  # it may have been quarantined as its work was read, or given more time
            if for_ttl and not instance.store.record().has_expired():
                raise NotKept("its ttl was changed meanwhile")
            instance.stop(force=True)
            to_the_end.enter_context(instance.store.quarantine_lock())
            instance.require(Step.REMOVE)
            instance.backend.delete(instance.name)
        yield work


def remove(instance: Instance, reason: EventType = EventType.REMOVED, actor: str = "", force: bool = False) -> KeptWork:
    """Kept work, the journal and incident reports stay. The record goes last, so a killed removal is taken up again."""
    paths, store = instance.paths, instance.store
    with _deleting(instance, force, for_ttl=reason is EventType.EXPIRED) as work:
        units.forget(paths)
        inheritance.bequeath(store)
        shutil.rmtree(paths.guard_state, ignore_errors=True)
        (layout.STATE.parent / "airlock-guard" / paths.name).unlink(missing_ok=True)
        # In reverse, a spare goes before its document, which would otherwise count as damaged.
        for stored in sorted({*paths.state.iterdir(), *paths.all_spooled()} - {store.record_file}, reverse=True):
            stored.unlink()
        store.log(HostEvent(reason, actor=actor))
        shutil.rmtree(paths.state)
        files.flush(paths.state.parent)
    unused_logins.sweep()
    return work


def end_grants(instance: Instance) -> None:
    """Those that have run out, and likewise an open window."""
    store = instance.store
    stored = store.stored_revision()
    if (kept := without_expired(stored, time.time())) != stored:
        ended = [
            HostEvent(EventType.GRANT_EXPIRED, subject=each.id) for each in stored.grants if each not in kept.grants
        ]
        store.log(*ended, *([HostEvent(EventType.WINDOW_CLOSED)] if kept.opened != stored.opened else []))
        instance.switch(kept)


def expire(instance: Instance) -> None:
    """End what has run out. A sandbox whose work cannot be kept is stopped instead, and tried again later."""
    end_grants(instance)
    record = instance.store.record()
    if not record.has_expired() or instance.state() is State.QUARANTINED:
        return
    instance.stop(force=not record.guest.copy)  # its time is up, however long keeping its work takes
    try:
        remove(instance, EventType.EXPIRED, force=record.sandbox.force)
    except NotKept as failure:
        if instance.store.record().has_expired() and instance.state() is not State.QUARANTINED:
            instance.stop()
            instance.store.amend(running=False, expires=time.time() + RETRY_SECONDS, overdue=failure.cause)
