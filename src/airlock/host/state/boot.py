"""How a running instance was started. The file `watched` holds this for as long as its airlock stands."""

from __future__ import annotations

from dataclasses import dataclass

from airlock.host.backends.interface import Disk
from airlock.host.owner import Owner
from airlock.host.state.store import Record
from airlock.library.policy import Revision
from airlock.library.profile import Mount, MountPolicy


@dataclass(frozen=True)
class Wiring:
    """What only a start can set."""

    link: str
    owner: Owner
    mounts: tuple[Mount, ...]
    mount_policy: MountPolicy
    guards_checkouts: bool = False  # with the whole .git of each read-only, unless readOnlyPaths is given

    @classmethod
    def of(cls, record: Record, revision: Revision) -> Wiring:
        profile = record.sandbox.profile
        return cls(revision.link.cidr, record.owner, profile.mounts, profile.mount_policy, bool(profile.mounts))


@dataclass(frozen=True)
class Boot:
    wiring: Wiring
    disks: tuple[Disk, ...]
    nesting: bool = False
