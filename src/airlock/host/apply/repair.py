"""Ending a sandbox's damage, as part of a playbook run. Nothing here widens what the guest may do.

A document that has one good copy is mended from it, and nothing is lost. A file that has none is *lost*. It is made
again from the inventory and the journal, or else dropped for the declaration that follows to write anew. The plan says
what that costs. A quarantined guest is evidence and is never stopped, so what needs a restart waits for its release.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from airlock.host import backends, files, layout
from airlock.host.files import Damaged, TooNew
from airlock.host.journal import EventType, HostEvent, Reader
from airlock.host.network import lease_status
from airlock.host.operations import damage, spending
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state import guard_files, proposals
from airlock.host.state.store import Copy, Record, expiry
from airlock.host.state.watchdog_files import Progress
from airlock.library.policy import Revision
from airlock.library.profile import Sandbox


@dataclass(frozen=True)
class Remedy:
    says: str
    take: Callable[[], object] = lambda: None
    needs_stop: bool = False


def repair(instance: Instance, record: Record, revision: Revision, check: bool) -> list[str]:
    """Gives lines for the plan. `record` and `revision` are those that will be stored."""
    found, is_quarantined = instance.damage(), files.exists(instance.paths.quarantine)
    if too_new := [each for each in found if isinstance(each, TooNew)]:
        raise too_new[0]
    remedies, lines = {each: _remedy(instance, each, record, revision) for each in found}, []
    for damaged, remedy in remedies.items():
        if remedy.needs_stop and is_quarantined:
            lines.append(f"! note: {damaged.path.name} is damaged; the first run after its release repairs that")
            continue
        lines.append(f"~ repairs {damaged.path.name} ({damaged.fault}): {remedy.says}")
        if not check:
            if remedy.needs_stop:
                instance.stop()
            remedy.take()
            event = HostEvent(EventType.REPAIRED, f"{damaged.fault}: {remedy.says}", subject=damaged.path.name)
            instance.store.log(event)
    if not check:  # an earlier release wrote no spares
        for path, kind in damage.documents(instance.paths).items():
            files.unless_damaged(partial(files.mend, path, kind))
    return lines


def record_anew(record: Record) -> Record:
    """For an instance whose record was lost. It may have run anything, and may hold work in a copy of a workspace."""
    sandbox, copy = record.sandbox, _copy_in(record.sandbox, record.owner)
    guest = replace(record.guest, handed_over=True, packages=record.packages, agent=sandbox.agent, copy=copy)
    return replace(record, guest=guest, expires=expiry(sandbox), running=sandbox.state == "started")


def _copy_in(sandbox: Sandbox, user: Owner) -> Copy | None:
    """A mirror shows that the guest has a copy, and whose. One that is no longer declared has its work kept."""
    holders = [int(mirror.parent.name) for mirror in layout.workspaces("").glob(f"*/{sandbox.name}")]
    if sandbox.workspace and (user.uid in holders or not holders):
        return Copy(sandbox.workspace.host_path, user)
    return Copy("an earlier workspace", Owner.with_uid(holders[0])) if holders else None


def lost_declaration(instance: Instance) -> Damaged | None:
    """Damage that only the inventory can make good."""
    paths, kinds = instance.paths, damage.documents(instance.paths)
    declared = (each for each in instance.damage() if each.path in (paths.record, paths.revision, paths.secrets))
    return next((each for each in declared if not _has_good_copy(each.path, kinds[each.path])), None)


def _remedy(instance: Instance, damaged: Damaged, record: Record, revision: Revision) -> Remedy:
    paths, store = instance.paths, instance.store
    for path, kind in damage.documents(paths).items():
        if damaged.path in (path, layout.spare(path)) and _has_good_copy(path, kind):
            return Remedy("restored from its other copy", partial(files.mend, path, kind))
    if damaged.path == paths.spent:
        return _recount(instance, revision)
    drop = partial(files.remove, damaged.path)
    remedies = {
        paths.record: Remedy("written anew from the inventory; its ttl counts from now"),
        paths.revision: Remedy("written anew from the inventory; its grants and any open window are lost", drop),
        paths.secrets: Remedy("it restarts with new placeholders, canaries and CA", partial(_drop_secrets, instance)),
        paths.quarantine: Remedy("it stays quarantined; the journal has the cause", partial(_requarantine, instance)),
        paths.entry: Remedy("written anew from the inventory", drop),
        paths.renewals: Remedy("the commands of its credentials are run again", drop),
        paths.proposals: Remedy("all but its grants are lost", partial(proposals.rebuild, store, revision)),
        paths.watcher_progress: Remedy("today's tokens count as spent", partial(_exhaust_watcher, instance, record)),
        paths.names: Remedy("it restarts, and gets new addresses", partial(guard_files.clear_names, paths), True),
        **dict.fromkeys(
            (*backends.documents(paths), *backends.key_files(paths)),
            Remedy("it restarts", lambda: instance.backend.define(instance.machine(record, revision.hash)), True),
        ),
    }
    return remedies.get(damaged.path, Remedy("it restarts", needs_stop=True))  # a stop clears all that is under /run


def _has_good_copy(path: Path, kind: type[object]) -> bool:
    return files.unless_damaged(lambda: files.load(path, kind)) is not None


def _recount(instance: Instance, revision: Revision) -> Remedy:
    last_seen = lease_status.lease_statuses([instance.name])[instance.name].usage
    totals, used_up = spending.recount(instance.paths, revision, last_seen)
    says = f"counted again from the journal{' and the watchdog' if last_seen else ''}"
    if used_up:
        cure = f"`airlock reset-spending {instance.name}` starts afresh"
        says += f", which has gaps, so these count as used up: {', '.join(used_up)}; {cure}"
    return Remedy(says, partial(guard_files.write_spent, instance.paths, totals))


def _drop_secrets(instance: Instance) -> None:
    """A quarantined guest stays frozen. Without its record of how it was started, its release restarts it."""
    if instance.store.quarantine():
        files.remove(instance.paths.watched)
    else:
        instance.stop()
    files.remove(instance.paths.secrets)


def _requarantine(instance: Instance) -> None:
    with instance.store.quarantine_lock():
        if record := instance.store.quarantine():
            files.save(instance.paths.quarantine, record)


def _exhaust_watcher(instance: Instance, record: Record) -> None:
    """It goes on from the journal's end."""
    watcher = record.sandbox.guard.watcher
    end = max((each["seq"] for each in Reader(instance.paths.journal).read()), default=0)
    today = datetime.now(UTC).date().isoformat()
    files.save(instance.paths.watcher_progress, Progress(end, today, watcher.tokens_per_day if watcher else 0, 0))
