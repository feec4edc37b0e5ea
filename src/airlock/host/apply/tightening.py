"""A tighter policy always applies: what a declaration takes away goes, even when the rest of it is refused.

Guard's policy is narrowed in place. A running guest cannot be relieved of a mount or of nesting, so it is stopped, and
its record is narrowed so that no later start brings them back. Nothing here ever widens. Callers hold the lock.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from airlock.host import files, mounts
from airlock.host.operations.instance import Instance
from airlock.host.state.states import State
from airlock.host.state.store import Record, expiry
from airlock.library.compiler import Site, narrowed, plan
from airlock.library.policy import HostNetwork
from airlock.library.profile import Invalid, Mount, Sandbox


def take_away(instance: Instance, declared: Sandbox, site: Site, network: HostNetwork, check: bool) -> list[str]:
    """Keep only what both the stored sandbox and `declared` allow. Returns what it loses, as lines of a plan."""
    store, record = instance.store, instance.store.find_record()
    if not (record and record.guest.handed_over):
        return []  # it has run no user code, and its first boot chooses its policy
    current = store.revision()
    revision = narrowed(current, declared, record.site(site), network)
    if not check and revision != current:
        instance.switch(revision)  # before any folder is looked at, which its guest may have spoiled
    kept = _narrowed_sandbox(record, declared)
    if not check:
        store.amend(sandbox=kept)
    return [f"- loses {access}" for access in plan((record.sandbox, current), (kept, revision), network, {}).lost]


def lower_allowances(instance: Instance, declared: Sandbox) -> None:
    """For a user's sandbox, whose refusal no operator comes to mend: the shorter ttl, and the lesser resources."""
    record = instance.store.record()
    old, had, gets = record.sandbox, record.sandbox.profile.resources, declared.profile.resources.with_defaults()
    less = {name: getattr(gets, name) for name in ("cpu_cores", "memory", "processes")}
    less = {name: value for name, value in less.items() if value < getattr(had.with_defaults(), name)}
    record = replace(record, sandbox=replace(old, profile=replace(old.profile, resources=replace(had, **less))))
    if (ends := expiry(declared)) and (record.expires is None or ends < record.expires):
        record = replace(record, sandbox=replace(record.sandbox, ttl_seconds=declared.ttl_seconds), expires=ends)
    instance.store.save(record)


def runs_with_more(instance: Instance, sandbox: Sandbox) -> bool:
    """Whether its guest runs with a mount, a path in one, or nesting, that `sandbox` does not give it."""
    if not instance.paths.watched.exists():
        return False
    if not (boot := files.unless_damaged(instance.booted)):
        return is_running(instance)  # with who knows what
    attached, profile = boot.wiring.mounts, sandbox.profile
    has_more = (
        tuple(_common(attached, profile.mounts)) != attached
        or bool(attached and set(profile.mount_policy.deny_paths) - set(boot.wiring.mount_policy.deny_paths))
        or (boot.nesting and not sandbox.nesting)
    )
    return has_more and is_running(instance)


def is_running(instance: Instance) -> bool:
    """Not if it is quarantined. One that is damaged has no network, but still has its mounts."""
    return instance.paths.watched.exists() and instance.state() in (State.CUT, State.OPEN, State.DAMAGED)


def _narrowed_sandbox(record: Record, declared: Sandbox) -> Sandbox:
    old = record.sandbox
    denied = dict.fromkeys([*old.profile.mount_policy.deny_paths, *declared.profile.mount_policy.deny_paths])
    profile = replace(
        old.profile,
        mounts=tuple(_permitted(record, declared)),
        mount_policy=replace(old.profile.mount_policy, deny_paths=tuple(denied)),
    )
    return replace(old, profile=profile, nesting=old.nesting and declared.nesting)


def _common(old: Iterable[Mount], new: Iterable[Mount]) -> Iterator[Mount]:
    """Those of `old` that `new` has too: read-only, unless `new` lets all be written that `old` does."""
    declared = {(mount.host_path, mount.guest_path): mount for mount in new}
    for mount in old:
        if other := declared.get((mount.host_path, mount.guest_path)):
            stays = not mount.writable or (other.writable and not _protects_more(other, mount))
            yield mount if stays else replace(mount, writable=False, read_only_paths=None)


def _protects_more(mount: Mount, other: Mount) -> bool:
    if mount.read_only_paths is None:
        return other.read_only_paths is not None
    return not set(mount.read_only_paths) <= set(other.read_only_paths or ())


def _permitted(record: Record, declared: Sandbox) -> Iterator[Mount]:
    """The common mounts, less those that a new mountPolicy refuses."""
    old = record.sandbox.profile
    for mount in _common(old.mounts, declared.profile.mounts):
        try:
            if declared.profile.mount_policy != old.mount_policy:
                alone = replace(declared, profile=replace(declared.profile, mounts=(mount,)), workspace=None)
                mounts.check(alone, record.owner)
        except Invalid:
            continue
        yield mount
