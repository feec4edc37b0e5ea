"""A tighter policy always applies: what a declaration takes away goes, even when the rest of it is refused.

Guard's policy is narrowed in place. A running guest cannot be relieved of a mount or of nesting, so it is stopped, and
its record is narrowed so that no later start brings them back. Nothing here ever widens. Callers hold the lock.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from airlock.host import files, mounts
from airlock.host.operations.instance import Instance
from airlock.host.state.states import State
from airlock.host.state.store import Record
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
