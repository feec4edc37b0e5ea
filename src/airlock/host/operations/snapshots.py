"""Snapshots hold a guest's files. Restoring one brings back no device, policy or budget."""

import re

from airlock.host.journal import EventType, HostEvent
from airlock.host.operations import lifecycle, login_files, private_copy
from airlock.host.operations.instance import Instance
from airlock.host.state.states import State, Step
from airlock.library.backend import Failure


def exists(instance: Instance, snapshot: str) -> bool:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", snapshot):
        raise Failure(f"{snapshot!r} is not a snapshot's name; use up to 63 letters, digits and ._-")
    return any(each.name == snapshot for each in instance.backend.snapshots(instance.name))


def take(instance: Instance, snapshot: str) -> None:
    instance.require(Step.SNAPSHOT)
    if exists(instance, snapshot):
        raise Failure(f"{instance.name} has a snapshot {snapshot} already; delete it, or choose another name")
    instance.backend.take_snapshot(instance.name, snapshot)
    instance.flush()


def delete(instance: Instance, snapshot: str) -> None:
    instance.require(Step.SNAPSHOT)
    _require(instance, snapshot)
    instance.backend.delete_snapshot(instance.name, snapshot)
    instance.flush()


def restore(instance: Instance, snapshot: str, actor: str, force: bool = False) -> private_copy.KeptWork:
    """It is stopped meanwhile, so it never runs on the snapshot's own configuration."""
    instance.require(Step.RESTORE)
    _require(instance, snapshot)
    store, backend = instance.store, instance.backend
    before = instance.state()
    with private_copy.keeping_work(instance, force, rewinds=True) as work:
        if instance.state() is State.QUARANTINED and before is not State.QUARANTINED:
            raise Failure(f"{instance.name} was quarantined as its work was read; see `airlock status {instance.name}`")
        instance.stop(force=True)
        login = login_files.UNKNOWN if store.record().sandbox.agent else ""
        store.progress(settings="", packages=(), agent="", login=login)  # the snapshot may be from before any of these
        backend.restore_snapshot(instance.name, snapshot)
        backend.flush(instance.name)
    backend.define(instance.machine(store.record(), store.revision().hash))
    store.log(HostEvent(EventType.RESTORED, actor=actor, subject=snapshot))
    if store.record().running and instance.state() is not State.QUARANTINED:
        lifecycle.start(instance)
    return work


def _require(instance: Instance, snapshot: str) -> None:
    if not exists(instance, snapshot):
        raise Failure(f"{instance.name} has no snapshot {snapshot}; `airlock snapshot list {instance.name}` shows them")
