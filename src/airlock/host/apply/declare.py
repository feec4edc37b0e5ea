"""The module guard_config: check each sandbox against this host, store it and put its policy in force."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from airlock.certificates import new_authority
from airlock.host import files, layout, mounts, owner
from airlock.host.apply import tightening
from airlock.host.apply.admission import refusals
from airlock.host.apply.repair import lost_declaration, record_anew, repair
from airlock.host.files import Damaged, TooNew
from airlock.host.guest.discovery import discover_registries
from airlock.host.journal import EventType, HostEvent
from airlock.host.layout import SandboxPaths
from airlock.host.network import units
from airlock.host.network.addresses import host_network
from airlock.host.operations import damage, lifecycle, private_copy
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state import guard_files
from airlock.host.state.store import Build, Guest, Record, Store, expiry, load_site
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.compiler import (
    Contradictory,
    Deployment,
    Outcome,
    Site,
    bindings,
    draft,
    plan,
    secrets_wanted,
    unresolved,
)
from airlock.library.policy import Revision
from airlock.library.profile import Invalid, Sandbox
from airlock.protocol.guard_state import Totals

REFUSALS = (Failure, Invalid, Contradictory, OSError)


@dataclass(frozen=True, repr=False)
class Request:
    deployment: Deployment
    secrets: Mapping[str, Mapping[str, str]]  # by sandbox, by variable
    user: str  # who connected, and so owns the sandboxes that name no owner
    check: bool


@dataclass(frozen=True)
class Change:
    """One sandbox as it is to be stored."""

    record: Record
    revision: Revision
    vault: Vault
    outcome: Outcome


class Declaration:
    def __init__(self, request: Request) -> None:
        self._request, self._site = request, request.deployment.site
        self._network = host_network()
        declared = {sandbox.name for sandbox in request.deployment.sandboxes}
        self._orphans = [paths for paths in layout.sandboxes() if paths.name not in declared]

    def run(self) -> list[Outcome]:
        """One sandbox's refusal holds up no other's policy: a guest can cause one, by spoiling its own folders."""
        sandboxes = self._request.deployment.sandboxes
        site_changed = _is_news(self._site)
        if not self._request.check:
            for path, kind in damage.host_documents().items():
                files.unless_damaged(partial(files.mend, path, kind))
            files.save(layout.settings(), self._site)
            for sandbox in sandboxes:
                self._free_ports(sandbox)
        outcomes = [self._try(sandbox.name, partial(self._declare, sandbox), sandbox.backend) for sandbox in sandboxes]
        if any(outcome.error for outcome in outcomes):
            outcomes = list(map(self._stop_if_tightened, sandboxes, outcomes))
        outcomes += [self._try(paths.name, self._orphan) for paths in self._orphans]
        if not self._request.check:
            owner.update_sudoers(_owners)
        return [replace(outcome, changed=outcome.changed or site_changed) for outcome in outcomes]

    def _free_ports(self, sandbox: Sandbox) -> None:
        """Before any is published, since one may pass from this sandbox to another."""
        paths = SandboxPaths(sandbox.name)
        revision = files.unless_damaged(Store(paths).revision)
        if paths.watched.exists() and (not revision or set(revision.ports) - set(sandbox.profile.network.ports)):
            with lifecycle.holding(paths):
                units.unpublish(paths)

    def _try(self, name: str, step: Callable[[Instance], Outcome], backend: str = "") -> Outcome:
        try:
            with lifecycle.holding(SandboxPaths(name), backend) as instance:
                return step(instance)
        except REFUSALS as error:
            return Outcome(name, error=str(error))

    def _declare(self, sandbox: Sandbox, instance: Instance) -> Outcome:
        if sandbox.state == "absent":
            self._apply_boundary(instance)  # it stays, if it is quarantined
            return self._removal(instance)
        try:
            change = self._prepare(instance, sandbox)
        except REFUSALS as error:
            if isinstance(error, Contradictory) and instance.paths.state.exists() and not self._request.check:
                instance.store.log(HostEvent(EventType.VERIFICATION_FAILED, str(error), actor=self._request.user))
            damaged = f"\nit stays shut: {damage.describe(found)}" if (found := instance.damage()) else ""
            return self._refuse(instance, sandbox, f"{error}{damaged}")
        repairs = repair(instance, change.record, change.revision, self._request.check)
        if not self._request.check:
            self._store(instance, change)
        return _with_repairs(change.outcome, repairs)

    def _refuse(self, instance: Instance, sandbox: Sandbox, error: str) -> Outcome:
        try:
            lost = tightening.take_away(instance, sandbox, self._site, self._network, self._request.check)
            self._apply_boundary(instance)
        except REFUSALS as failure:
            return Outcome(instance.name, error=f"{error}\nwhat the change takes away may not be in force: {failure}")
        note = "\nmeanwhile it gains nothing, and loses what the change takes away" if lost else ""
        return Outcome(instance.name, bool(lost), tuple(lost), error=f"{error}{note}")

    def _stop_if_tightened(self, sandbox: Sandbox, outcome: Outcome) -> Outcome:
        """The run ends with this module, so nothing else will stop or restart a guest."""

        def stop(instance: Instance) -> Outcome:
            record = files.unless_damaged(instance.store.find_record)
            declared = (sandbox, record.sandbox) if record else (sandbox,)
            unwanted = sandbox.state != "started" and tightening.is_running(instance)
            if not (unwanted or any(tightening.runs_with_more(instance, each) for each in declared)):
                return outcome
            if not self._request.check:
                lifecycle.stop(instance)
            why = f"its state is {sandbox.state}" if unwanted else "it loses a mount or nesting"
            return replace(outcome, changed=True, lines=(*outcome.lines, f"stop it, since {why}"))

        result = self._try(sandbox.name, stop, sandbox.backend)
        return replace(result, error=outcome.error or result.error)

    def _removal(self, instance: Instance) -> Outcome:
        """Only the plan: the instance's own module removes it."""
        store = instance.store
        record, revision = files.unless_damaged(store.find_record), files.unless_damaged(store.revision)
        lost = plan((record.sandbox, revision), None, self._network, {}).lines() if record and revision else []
        return Outcome(instance.name, instance.paths.exists(), tuple(lost))

    def _prepare(self, instance: Instance, sandbox: Sandbox) -> Change:
        """A file that is lost counts as one that was never stored: it allowed nothing, and held nothing."""
        store, old = instance.store, files.unless_damaged(instance.store.find_record)
        record = self._record(instance, sandbox, old)
        current, site = files.unless_damaged(store.revision) or Revision(provisioning=True), record.site(self._site)
        revision = draft(sandbox, site, self._network, current)
        stored = files.unless_damaged(partial(Vault.of, store)) or Vault()
        vault = stored.refilled(
            self._request.secrets.get(sandbox.name, {}), secrets_wanted(sandbox, revision, site), revision.canaries
        )
        watcher = sandbox.guard.watcher
        vault.require([*revision.secret_names, *([watcher.from_env] if watcher and watcher.from_env else [])])
        before = (old.sandbox, current) if old and old.guest.handed_over else None
        lines = plan(before, (sandbox, revision), self._network, site.registries).lines()
        lines += [f"~ sets secret: a new value for {name}" for name in _rotated(stored, vault)]
        changed = (record, vault) != (old, stored) or not before or revision.digest != current.digest
        return Change(record, revision, vault, Outcome(sandbox.name, changed, tuple(lines), revision.hash))

    def _record(self, instance: Instance, sandbox: Sandbox, old: Record | None) -> Record:
        new_owner = Owner.named(sandbox.owner or self._request.user)
        exists = instance.backend.power(sandbox.name) is not None
        first = Record(sandbox, new_owner, time.time(), Guest(replace(Build.of(sandbox), signed=False)))
        record = old or (record_anew(first) if exists else first)
        if reasons := list(refusals(instance, record, sandbox, self._request.deployment, self._orphans)):
            raise Failure("\n".join(reasons))
        # Otherwise its next start checks them. A guest that spoils its folders must not hold up a tighter policy.
        declared = replace(record, sandbox=sandbox, owner=new_owner)
        stays = exists and not instance.rebuild_reasons(record, sandbox)
        if not stays or _shares(record.sandbox, record.owner) != _shares(sandbox, new_owner):
            mounts.check(sandbox, new_owner)
            if not stays or record.guest.copy is None or private_copy.is_outdated(declared):
                record = replace(record, tools=private_copy.check(sandbox, new_owner))
        if stays:
            record = replace(record, guest=self._updated_guest(record, sandbox))
        if sandbox.ttl_seconds != record.sandbox.ttl_seconds:
            record = replace(record, expires=expiry(sandbox), overdue="")  # from now, to take nobody by surprise
        return replace(record, sandbox=sandbox, owner=new_owner, orphan=False)

    def _updated_guest(self, record: Record, sandbox: Sandbox) -> Guest:
        """An instance that stays may grow its disk, and need a registry that only the host's clients can now name."""
        old = record.guest
        unknown = unresolved(sandbox, record.site(self._site).registries) if old.handed_over else []
        discovered = {**old.discovered, **discover_registries(sandbox.name, unknown)}
        return replace(old, build=replace(old.build, disk=Build.of(sandbox).disk), discovered=discovered)

    def _store(self, instance: Instance, change: Change) -> None:
        store, record, revision = instance.store, change.record, change.revision
        vault = replace(change.vault, authority=change.vault.authority or new_authority(instance.name))
        rotated = _rotated(Vault.of(store), vault)
        # Otherwise the first boot chooses the policy.
        switches = record.guest.handed_over and not unresolved(record.sandbox, record.site(self._site).registries)
        if not (instance.paths.exists() or record.guest.handed_over or instance.paths.spent.exists()):
            guard_files.write_spent(instance.paths, Totals())  # whatever a journal of the same name may say
        store.save(record)
        if rotated and bindings(revision) != bindings(store.revision()):
            # A new value must never meet the old policy, which binds its variable to another host.
            files.save(store.secrets_file, vault.without(rotated))
            if switches:
                instance.switch(revision)
        files.save(store.secrets_file, vault)
        if rotated:
            store.log(HostEvent(EventType.SECRETS_CHANGED, actor=self._request.user, entries=rotated))
        if switches and not instance.enforces(revision):
            instance.switch(revision)
        if not switches:  # its rebuild may fail
            tightening.take_away(instance, record.sandbox, self._site, self._network, check=False)

    def _orphan(self, instance: Instance) -> Outcome:
        if not instance.paths.exists():
            return Outcome(instance.name)  # removed while this run waited for its lock
        store = instance.store
        if lost := lost_declaration(instance):
            return Outcome(instance.name, lines=(f"! note: an orphan, and shut until it is listed again: {lost}",))
        repairs = repair(instance, record := store.record(), store.revision(), self._request.check)
        if any("it restarts" in line for line in repairs):
            repairs.append(f"! note: no run starts an orphan; `airlock start {instance.name}` does")
        changed = self._apply_boundary(instance) or not record.orphan
        if not self._request.check:
            instance.store.amend(orphan=True)
        remark = "! note: an orphan: no longer in the inventory, and still guarded; `state: absent` removes it"
        return _with_repairs(Outcome(instance.name, changed, (remark,), store.revision().hash), repairs)

    def _apply_boundary(self, instance: Instance) -> bool:
        """A sandbox that keeps its old policy still gets the host's new boundary. Tells whether that is news."""
        current = files.unless_damaged(instance.store.revision)
        if not current or not files.exists(instance.store.revision_file) or current.boundary == self._site.boundary:
            return False
        if not self._request.check:
            instance.switch(replace(current, boundary=self._site.boundary))
        return True


def _is_news(site: Site) -> bool:
    try:
        files.check(layout.settings(), Site)
    except TooNew:
        raise
    except Damaged:
        return True
    return files.render(site) != files.render(load_site())


def _with_repairs(outcome: Outcome, repairs: list[str]) -> Outcome:
    changed = outcome.changed or any(line.startswith("~") for line in repairs)
    return replace(outcome, changed=changed, lines=(*repairs, *outcome.lines))


def _owners() -> list[Owner]:
    records = (files.unless_damaged(Store(paths).find_record) for paths in layout.sandboxes())
    return [record.owner for record in records if record]


def _shares(sandbox: Sandbox, user: Owner) -> object:
    return sandbox.profile.mounts, sandbox.profile.mount_policy, sandbox.workspace, user


def _rotated(old: Vault, new: Vault) -> tuple[str, ...]:
    return tuple(name for name, value in new.values.items() if old.values.get(name, value) != value)
