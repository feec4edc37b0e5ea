"""What this host, and what it already holds, forbids a declaration to ask for."""

from collections.abc import Iterable, Iterator, Sequence

from airlock.host import backends, files
from airlock.host.layout import SandboxPaths
from airlock.host.operations.instance import Instance
from airlock.host.state.states import State
from airlock.host.state.store import Record, Store
from airlock.library.policy import Revision
from airlock.library.profile import Sandbox


def refusals(
    instance: Instance, record: Record, new: Sandbox, recreate: Sequence[str], orphans: Iterable[SandboxPaths]
) -> Iterator[str]:
    instance.backend.require_free(new.name)
    yield from unenforceable(new)
    wanted = {port.listener for port in new.profile.network.ports}
    for paths in orphans if wanted else ():
        revision = files.unless_damaged(Store(paths).revision) or Revision()
        for listener in sorted(wanted & {port.listener for port in revision.ports}):
            yield f"the orphan {paths.name} publishes host port {listener}; remove it, or choose another port"
    yield from _changes(instance, record, new, may_rebuild=new.name in recreate)


def unenforceable(sandbox: Sandbox) -> Iterator[str]:
    resources = sandbox.profile.resources
    if resources.disk_size and not resources.disk_built_in and not backends.named(sandbox.backend).enforces_disk_size():
        yield (
            "diskSize cannot be enforced on this host's pool; remove it, or use a btrfs, zfs or lvm pool"
            " on a host that is not itself a container"
        )


def _changes(instance: Instance, record: Record, new: Sandbox, may_rebuild: bool) -> Iterator[str]:
    ceiling = record.sandbox.guard.max_model_requests
    anew = f"`airlock rm {new.name}` keeps its work, and the next `airlock run` makes a new one"
    if ceiling not in (None, new.guard.max_model_requests) and not record.origin:  # a user's is only ever lowered
        yield f"max_model_requests is {ceiling} for this sandbox's life; put it back, or use guard.budget in a new one"
    if record.origin and record.guest.handed_over and new.agent not in ("", record.guest.agent):
        yield f"its template's agent is now {new.agent}, which it does not have; {anew}"
    changes = instance.rebuild_reasons(record, new) if instance.backend.power(new.name) else []
    if changes and instance.state() is State.QUARANTINED:
        yield f"it is quarantined, and a rebuild would destroy the evidence; `airlock release {new.name}` first"
    elif changes and (record.origin or not may_rebuild):
        cure = anew if record.origin else f"to go ahead, add {new.name} to sandbox_recreate"
        yield f"changing {' and '.join(changes)} means a new instance, which loses its files and snapshots; {cure}"
