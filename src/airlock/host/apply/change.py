"""Checking one sandbox against this host, storing it and putting its policy in force. Callers hold its lock.

A playbook and `airlock run` both come through here. `prepare` changes nothing, and raises whatever refuses the sandbox.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from airlock.certificates import new_authority
from airlock.host import files, mounts
from airlock.host.apply import tightening
from airlock.host.apply.admission import refusals
from airlock.host.apply.repair import record_anew
from airlock.host.guest.discovery import discover_registries
from airlock.host.journal import EventType, HostEvent
from airlock.host.layout import SandboxPaths
from airlock.host.operations import private_copy, renewal, unused_logins
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state import guard_files
from airlock.host.state.store import Build, Guest, Record, expiry
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.compiler import (
    Contradictory,
    Outcome,
    Site,
    bindings,
    draft,
    plan,
    secrets_required,
    secrets_wanted,
    unresolved,
)
from airlock.library.policy import HostNetwork, Revision
from airlock.library.profile import Invalid, Sandbox
from airlock.protocol.guard_state import Totals

REFUSALS = (Failure, Invalid, Contradictory, OSError)


@dataclass(frozen=True)
class Host:
    """What a sandbox is checked against."""

    site: Site
    network: HostNetwork
    user: str  # who asks, and so owns a sandbox that names no owner
    recreate: Sequence[str] = ()
    orphans: Sequence[SandboxPaths] = ()


@dataclass(frozen=True)
class Change:
    """One sandbox as it is to be stored."""

    record: Record
    revision: Revision
    vault: Vault
    outcome: Outcome


def prepare(host: Host, instance: Instance, sandbox: Sandbox, secrets: Mapping[str, str]) -> Change:
    """A file that is lost counts as one that was never stored: it allowed nothing, and held nothing."""
    store, old = instance.store, files.unless_damaged(instance.store.find_record)
    record = _record(host, instance, sandbox, old)
    current, site = files.unless_damaged(store.revision) or Revision(provisioning=True), record.site(host.site)
    revision = draft(sandbox, site, host.network, current)
    renewal.require_owner(revision, record.owner)
    stored = files.unless_damaged(partial(Vault.of, store)) or Vault()
    vault = stored.refilled(
        secrets, secrets_wanted(sandbox, revision, site), revision.canaries, revision.policy.credentials
    )
    vault.require(secrets_required(sandbox, revision))
    before = (old.sandbox, current) if old and old.guest.handed_over else None
    lines = plan(before, (sandbox, revision), host.network, site.registries).lines()
    lines += [f"~ sets secret: a new value for {name}" for name in rotated(stored, vault)]
    changed = (record, vault) != (old, stored) or not before or revision.digest != current.digest
    return Change(record, revision, vault, Outcome(sandbox.name, changed, tuple(lines), revision.hash))


def store(host: Host, instance: Instance, change: Change) -> None:
    store, paths, record, revision = instance.store, instance.paths, change.record, change.revision
    vault = replace(change.vault, authority=change.vault.authority or new_authority(instance.name))
    renewed = rotated(Vault.of(store), vault)
    # Otherwise the first boot chooses the policy.
    switches = record.guest.handed_over and not unresolved(record.sandbox, record.site(host.site).registries)
    if not (paths.exists() or record.guest.handed_over or (paths.spent.exists() and not record.origin)):
        # Whatever a journal of the same name may say.
        guard_files.write_spent(paths, record.origin.inherited.totals if record.origin else Totals())
    if not record.origin:
        paths.claim.unlink(missing_ok=True)
    store.save(record)
    unused_logins.drop_former(record)  # before the switch, so that its tokens never meet the new policy
    if renewed and bindings(revision) != bindings(store.revision()):
        # A new value must never meet the old policy, which binds its variable to another host.
        files.save(store.secrets_file, vault.without(renewed))
        if switches:
            instance.switch(revision)
    files.save(store.secrets_file, vault)
    if renewed:
        store.log(HostEvent(EventType.SECRETS_CHANGED, actor=host.user, entries=renewed))
    if switches and not instance.enforces(revision):
        instance.switch(revision)
    renewal.forget_others(store, revision)
    if not switches:  # its rebuild may fail
        tightening.take_away(instance, record.sandbox, host.site, host.network, check=False)


def rotated(old: Vault, new: Vault) -> tuple[str, ...]:
    return tuple(name for name, value in new.values.items() if old.values.get(name, value) != value)


def _record(host: Host, instance: Instance, sandbox: Sandbox, old: Record | None) -> Record:
    new_owner = Owner.named(sandbox.owner or host.user)
    exists = instance.backend.power(sandbox.name) is not None
    first = Record(sandbox, new_owner, time.time(), Guest(replace(Build.of(sandbox), signed=False)))
    record = old or (record_anew(first) if exists else first)
    if reasons := list(refusals(instance, record, sandbox, host.recreate, host.orphans)):
        raise Failure("\n".join(reasons))
    # Otherwise its next start checks them. A guest that spoils its folders must not hold up a tighter policy.
    declared = replace(record, sandbox=sandbox, owner=new_owner)
    stays = exists and not instance.rebuild_reasons(record, sandbox)
    if not stays or _shares(record.sandbox, record.owner) != _shares(sandbox, new_owner):
        mounts.check(sandbox, new_owner)
        if not stays or record.guest.copy is None or private_copy.is_outdated(declared):
            record = replace(record, tools=private_copy.check(sandbox, new_owner))
    if stays:
        record = replace(record, guest=_updated_guest(record, sandbox, host.site))
    if sandbox.ttl_seconds != record.sandbox.ttl_seconds:
        record = replace(record, expires=expiry(sandbox), overdue="")  # from now, to take nobody by surprise
    return replace(record, sandbox=sandbox, owner=new_owner, orphan=False)


def _updated_guest(record: Record, sandbox: Sandbox, site: Site) -> Guest:
    """An instance that stays may grow its disk, and need a registry that only the host's clients can now name."""
    old = record.guest
    unknown = unresolved(sandbox, record.site(site).registries) if old.handed_over else []
    discovered = {**old.discovered, **discover_registries(sandbox.name, unknown)}
    return replace(old, build=replace(old.build, disk=Build.of(sandbox).disk), discovered=discovered)


def _shares(sandbox: Sandbox, user: Owner) -> object:
    return sandbox.profile.mounts, sandbox.profile.mount_policy, sandbox.workspace, user
