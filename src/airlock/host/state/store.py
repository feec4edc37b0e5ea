"""What a host keeps about each sandbox. Each document is one file, replaced whole, with a format version."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airlock.host import files, layout
from airlock.host.files import Damaged
from airlock.host.journal import HostEvent, Journal
from airlock.host.layout import SandboxPaths
from airlock.host.owner import Owner
from airlock.host.state import logins
from airlock.host.state.origin import Origin
from airlock.library.backend import Failure
from airlock.library.compiler import Site
from airlock.library.policy import Revision
from airlock.library.profile import Registry, Sandbox, held_login
from airlock.protocol.quarantine import QuarantineRecord, incident_at


@dataclass(frozen=True)
class Build:
    """What an instance was made from."""

    image: str
    type: str
    backend: str
    disk: int
    signed: bool
    setup: str = ""  # a digest of the script

    @classmethod
    def of(cls, sandbox: Sandbox) -> Build:
        disk = sandbox.profile.resources.with_defaults().disk_size
        setup = sandbox.setup and hashlib.sha256(sandbox.setup.encode()).hexdigest()
        return cls(sandbox.image, sandbox.type, sandbox.backend, disk, sandbox.guard.require_signed_image, setup)

    def rebuild_reasons(self, sandbox: Sandbox) -> list[str]:
        """The changes that only a new instance can take."""
        new = Build.of(sandbox)
        changes = {
            f"image from {self.image} to {new.image}": new.image != self.image,
            f"type to {new.type}": new.type != self.type,
            f"backend to {new.backend}": new.backend != self.backend,
            "setup, which runs only before any user code": new.setup != self.setup,
            "to a smaller disk": new.disk < self.disk,
            "to require_signed_image, for an image that was never verified": new.signed and not self.signed,
        }
        return [change for change, is_asked in changes.items() if is_asked]


@dataclass(frozen=True)
class Copy:
    """The private copy that a guest was given, or is being given."""

    host_path: str
    owner: Owner
    arrived: bool = False  # until then, and after a restore, only the guest can tell whether it has it


@dataclass(frozen=True)
class Guest:
    """How far one instance has come. A rebuilt instance starts again from nothing."""

    build: Build
    handed_over: bool = False  # user code may have run, so the provisioning policy never returns
    discovered: Mapping[str, Registry] = field(default_factory=dict)
    settings: str = ""  # a digest of what was last written into it
    packages: tuple[str, ...] = ()
    agent: str = ""
    copy: Copy | None = None
    home_files: tuple[str, ...] = ()  # the list by which they were last copied
    agent_version: str = ""  # if it was given a particular one
    prepared: str = ""  # the prepared image that it is a copy of
    login: str = ""  # a digest of the account for which its agent's login files were last written


@dataclass(frozen=True)
class Record:
    sandbox: Sandbox
    owner: Owner
    created: float
    guest: Guest
    running: bool = False  # whether it comes back after a reboot
    expires: float | None = None
    orphan: bool = False
    tools: tuple[str, ...] = ()  # the packages that its workspace turned out to need
    overdue: str = ""  # why the end of its ttl did not remove it
    origin: Origin | None = None  # if `airlock run` made it

    @property
    def packages(self) -> tuple[str, ...]:
        profile = self.sandbox.profile
        named = profile.packages if self.guest.handed_over else profile.new_guest_packages
        return tuple(dict.fromkeys([*named, *self.tools]))

    @property
    def declared_login(self) -> logins.Folder | None:
        sandbox = self.sandbox
        if not held_login(sandbox.agent, sandbox.agent_auth, sandbox.guard):
            return None
        kind, name = (logins.TEMPLATE, self.origin.template) if self.origin else (logins.SANDBOX, sandbox.name)
        return logins.Folder.of(kind, name, self.owner, sandbox.agent)

    def login(self, revision: Revision) -> logins.Folder | None:
        """Only under a policy that binds this agent's login, which an orphan's from an earlier release does not."""
        held = held_login(self.sandbox.agent, self.sandbox.agent_auth, self.sandbox.guard)
        return self.declared_login if held and revision.token_hosts == (held.token_host,) else None

    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()

    def should_run(self) -> bool:
        """Not one whose time is up, or that lived for one command: those are on their way out."""
        return self.running and not self.has_expired() and not (self.origin and self.origin.temporary)

    def site(self, site: Site) -> Site:
        """The host's settings, with the registries that this guest found out."""
        return replace(site, registries={**self.guest.discovered, **site.registries})


def expiry(sandbox: Sandbox) -> float | None:
    return time.time() + sandbox.ttl_seconds if sandbox.ttl_seconds else None


def load_site() -> Site:
    return files.load(layout.settings(), Site) or Site()


def load_quarantine(path: Path) -> QuarantineRecord | None:
    """One that is lost reads as a quarantine, and the same one each time."""
    try:
        return files.load(path, QuarantineRecord)
    except Damaged as damaged:
        when = (path if path.exists() else layout.spare(path)).stat().st_mtime
        cause = f"{path} was damaged ({damaged.fault}), and so counts as a quarantine; the journal has the first cause"
        return QuarantineRecord(incident_at(when), cause, "watchdog", when)


def without_expired(revision: Revision, now: float) -> Revision:
    grants = tuple(grant for grant in revision.grants if grant.expires is None or grant.expires > now)
    return replace(revision, grants=grants, opened=revision.opened if (revision.opened or 0) > now else None)


class Store:
    def __init__(self, paths: SandboxPaths) -> None:
        self.paths = paths
        self.name = paths.name
        self.record_file = paths.record
        self.revision_file = paths.revision
        self.secrets_file = paths.secrets

    def find_record(self) -> Record | None:
        record = files.load(self.record_file, Record)
        if not record and self.secrets_file.exists():
            raise Damaged(self.record_file, "it is missing")
        return record

    def record(self) -> Record:
        if record := self.find_record():
            return record
        raise self.absent()

    def absent(self) -> Failure:
        return Failure(f"this host has no sandbox {self.name}; add it to sandbox_instances and run site.yml")

    def save(self, record: Record) -> bool:
        self.paths.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        return files.save(self.record_file, record)

    def amend(self, **changes: Any) -> None:
        self.save(replace(self.record(), **changes))

    def progress(self, **changes: Any) -> None:
        self.amend(guest=replace(self.record().guest, **changes))

    def stored_revision(self) -> Revision:
        """Until one is stored, nothing is allowed."""
        return files.load(self.revision_file, Revision) or Revision(provisioning=True)

    def revision(self) -> Revision:
        """What is in force now."""
        return without_expired(self.stored_revision(), time.time())

    def stamp(self) -> str:
        """Changes whenever the revision or a secret does, and when `airlock port` is first used."""
        watched = (self.revision_file, self.secrets_file, self.paths.published)
        found = [path.stat() for path in watched if path.exists()]
        return " ".join(f"{status.st_ino}.{status.st_mtime_ns}" for status in found)

    def quarantine(self) -> QuarantineRecord | None:
        return load_quarantine(self.paths.quarantine)

    def quarantine_lock(self) -> AbstractContextManager[object]:
        """Held to change the quarantine record, and to delete a stopped instance. It never waits for a guest."""
        return files.locked(layout.RUN / f".{self.name}.mark.lock")

    def log(self, *events: HostEvent) -> None:
        Journal.of(self.paths).append("operator", *events)
