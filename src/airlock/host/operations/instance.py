"""One sandbox's instance and airlock: starting, stopping, and switching policy. Callers hold the sandbox's lock."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from airlock.host import backends, files, mounts
from airlock.host.backends.interface import Disk, Machine, Power
from airlock.host.journal import EventType, HostEvent, JournalError
from airlock.host.layout import SandboxPaths
from airlock.host.network import lease_status, namespace, units
from airlock.host.network.addresses import host_network
from airlock.host.operations import damage, endings
from airlock.host.state.boot import Boot, Wiring
from airlock.host.state.states import State, Step, require, state_of
from airlock.host.state.store import Build, Record, Store, load_site
from airlock.library.backend import Failure
from airlock.library.policy import Revision
from airlock.library.profile import Sandbox

_BOOT_SECONDS = 600


class Instance:
    def __init__(self, paths: SandboxPaths, wanted: str = "", lock: int | None = None) -> None:
        """`wanted` is the backend of a sandbox that is not stored yet. A stored one has that of its instance."""
        self.paths, self.name, self.store = paths, paths.name, Store(paths)
        record = files.unless_damaged(self.store.find_record)
        backend = record.guest.build.backend if record else "" if paths.exists() else wanted
        self.backend, self._lock = backends.named(backend) if backend else backends.of(paths), lock
        self.stop_cause = ""  # for the commands that a stop ends, where the verb alone does not tell

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """For waiting on a guest, which must not be able to hold up its own quarantine or a tighter policy."""
        assert self._lock is not None
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    @contextmanager
    def one_at_a_time(self, job: str) -> Iterator[None]:
        """For a job that is `unlocked` at times. Its lock is always taken before the sandbox's own."""
        with ExitStack() as stack:
            with self.unlocked():
                stack.enter_context(files.locked(self.paths.lock.with_suffix(f".{job}.lock")))
            yield

    def flush(self) -> None:
        """Have the guest's files on disk. A guest in use can draw that out, so nothing waits for it meanwhile."""
        with self.unlocked() if self.store.record().guest.handed_over else nullcontext():
            self.backend.flush(self.name)

    def record_written(self, **progress: Any) -> None:
        """Record what was written into the guest, which is never done again: so only once no power cut can undo it."""
        self.flush()
        self.store.progress(**progress)

    def state(self, leased: bool = False) -> State:
        return state_of(self.paths, self.backend, leased, bool(self.damage()))

    def damage(self) -> list[files.Damaged]:
        return damage.survey(self.paths, lambda: bool(self.backend.power(self.name)))

    def require(self, step: Step) -> None:
        require(self.name, self.state(), step)

    def booted(self) -> Boot | None:
        return files.load(self.paths.watched, Boot)

    def is_booting(self) -> bool:
        """Whether it was started lately, and nobody has seen its network up since."""
        with suppress(FileNotFoundError):
            return time.time() - self.paths.booting.stat().st_mtime < _BOOT_SECONDS
        return False

    def rebuild_reasons(self, record: Record, sandbox: Sandbox) -> list[str]:
        """A disk whose size the pool does not enforce has nothing to shrink."""
        build = record.guest.build
        if Build.of(sandbox).disk < build.disk and not self.backend.enforces_disk_size():
            build = replace(build, disk=0)
        if not record.guest.handed_over:  # it holds nothing of a user's, so a setup that failed may be corrected
            build = replace(build, setup=Build.of(sandbox).setup)
        return build.rebuild_reasons(sandbox)

    def machine(self, record: Record, policy_hash: str, disks: tuple[Disk, ...] | None = ()) -> Machine:
        sandbox, resources = record.sandbox, record.sandbox.profile.resources.with_defaults()
        build = record.guest.build
        as_owner = bool(sandbox.profile.mounts) or self.backend.runs_as_owner
        return Machine(
            name=self.name,
            image=sandbox.image,
            virtual=build.type == "virtual-machine",
            cpus=resources.cpu_cores,
            memory=resources.memory,
            disk=build.disk if self.backend.enforces_disk_size() else None,
            processes=resources.processes,
            wire=namespace.short_name(self.paths),
            policy_hash=policy_hash,
            nesting=sandbox.nesting,
            uid=record.owner.uid if as_owner else None,
            gid=record.owner.gid if as_owner else None,
            disks=disks,
            link=self.store.revision().link.cidr,
            disk_is_set=not resources.disk_built_in,
        )

    def start(self) -> None:
        """The instance starts last, and only behind a Guard that holds a lease."""
        self._prepare_start()
        try:
            self._start(self.store.record(), self.store.revision())
        except BaseException as error:
            try:
                self.stop(force=True)
            except Failure as later:
                raise Failure(f"{error}; nor could it be stopped after that: {later}") from error
            raise

    def start_offline(self) -> None:
        """Only to read its files. It gets no host folder, and its link ends at a gate that is down, with no Guard."""
        self._prepare_start()
        revision = self.store.revision()
        machine = self.machine(self.store.record(), revision.hash)
        namespace.build(self.paths, revision.link, machine.virtual)
        self.backend.define(machine)
        self.backend.start(self.name)

    def _prepare_start(self) -> None:
        self.backend.settle(self.name)
        if undeclared := self.backend.undeclared_devices(self.name):
            raise Failure(f"{self.name} has undeclared devices ({', '.join(undeclared)}); run site.yml to remove them")
        self.stop()

    def _start(self, record: Record, revision: Revision) -> None:
        disks = () if revision.provisioning else self._stage_mounts(record)
        machine = self.machine(record, revision.hash, disks)
        namespace.build(self.paths, revision.link, machine.virtual)
        self._run_units(record, revision)
        files.save(self.paths.watched, Boot(Wiring.of(record, revision), disks, machine.nesting))
        self.backend.define(machine)
        self.await_lease()
        self.paths.booting.touch()
        self.backend.start(self.name)
        self.store.log(HostEvent(EventType.STARTED, policy_hash=revision.hash, revision=revision.digest))

    def _stage_mounts(self, record: Record) -> tuple[Disk, ...]:
        by_root = record.guest.build.type == "virtual-machine" and not self.backend.runs_as_owner
        return mounts.stage(record.sandbox, record.owner, self.paths.staging, served_by_root=by_root)

    def await_lease(self) -> None:
        lease_status.wait_for(self.name, lambda status: status.open or self.paths.quarantine.exists(), "get its lease")
        if self.paths.quarantine.exists():
            self.require(Step.START)

    def stop(self, force: bool = False) -> None:
        """The instance stops first. Safe at any point of a start or stop that was killed."""
        self.power_off(force)
        if self.paths.run.exists() or self.paths.namespace.exists():
            units.stop(self.paths)
            self.paths.watched.unlink(missing_ok=True)
            lease_status.lease_statuses([self.name], wake=True)
            namespace.delete(self.paths)
            shutil.rmtree(self.paths.run, ignore_errors=True)
        mounts.unstage(self.paths.staging)

    def power_off(self, force: bool = False) -> None:
        if self.backend.power(self.name) in (Power.RUNNING, Power.FROZEN):
            endings.announce(self.paths, self.stop_cause)
            self.backend.stop(self.name, force)
            with suppress(JournalError):  # a full disk must not keep an airlock standing
                self.store.log(HostEvent(EventType.STOPPED))

    def switch(self, revision: Revision, event: HostEvent | None = None) -> None:
        """Put a verified revision in force with one rename. On return, the flows that it forbids have ended."""
        if revision.digest != self.store.stored_revision().digest or event:
            detail = "for provisioning" if revision.provisioning else ""
            applied = HostEvent(EventType.APPLIED, detail, policy_hash=revision.hash, revision=revision.digest)
            self.store.log(*filter(None, (event, applied)))
        files.save(self.store.revision_file, revision)
        if self.paths.watched.exists() and not self.damage():  # one that is damaged has no lease, and so no flow
            stamp = self.store.stamp()
            lease_status.lease_statuses([self.name], wake=True)
            self._run_units(self.store.record(), revision)
            lease_status.wait_for(self.name, lambda status: status.stamp == stamp, "take its new policy")
        if self.backend.power(self.name):
            self.backend.label(self.name, revision.hash)

    def enforces(self, revision: Revision) -> bool:
        """Whether `switch` has nothing left to do, even if an earlier one was killed."""
        if files.render(revision) != files.render(self.store.stored_revision()):
            return False
        if not self.paths.watched.exists():
            return True
        taken = lease_status.lease_statuses([self.name])[self.name].stamp == self.store.stamp()
        login = _login_folder(self.store.record(), revision)
        return taken and units.are_current(self.paths, revision, load_site().publish_address, login)

    def _run_units(self, record: Record, revision: Revision) -> None:
        units.run(self.paths, revision, host_network(), load_site().publish_address, _login_folder(record, revision))
        outside = revision.topology == "outside" and record.owner.name != "root"
        os.chown(self.paths.broker_socket, record.owner.uid if outside else 0, 0)


def _login_folder(record: Record, revision: Revision) -> Path | None:
    return folder.make() if (folder := record.login(revision)) else None
