"""When a guest gets its private copy, and how its work is kept before it is deleted. Callers hold the sandbox's lock.

The lock is let go while a guest works, so that it cannot hold up its own quarantine or a tighter policy.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from airlock.host import files, layout, mounts
from airlock.host.backends.interface import GUEST_ID, GUEST_USER, Power
from airlock.host.journal import EventType, HostEvent, JournalError
from airlock.host.operations.instance import Instance
from airlock.host.owner import Owner
from airlock.host.state.states import State, Step
from airlock.host.state.store import Build, Copy, Record
from airlock.host.unprivileged import run_as
from airlock.host.workspace.source import PermittedFolder, Source
from airlock.host.workspace.transfer import COPY_SECONDS, OWNER_SECONDS, Transfer
from airlock.library.backend import Failure
from airlock.library.profile import WORKSPACE, Sandbox, with_name

KEEP_SECONDS = 600
FORCED_SECONDS = 60


@dataclass
class KeptWork:
    """What became of a guest's work."""

    kept: str = ""  # the name of its mirror, if it had any that its owner has not
    failure: str = ""  # what was overruled by force


class NotKept(Failure):
    def __init__(self, cause: str) -> None:
        cure = "mend that and try again, or give up the work with --force, or with force: true in the inventory"
        super().__init__(f"its work could not be kept, so nothing was deleted: {cause}\n{cure}")
        self.cause = cause


def check(sandbox: Sandbox, owner: Owner) -> tuple[str, ...]:
    """Refuses a folder that cannot be copied or cannot fit. Gives the packages that its guest needs beside git."""
    if not sandbox.workspace or not shutil.which("git"):  # a plan may come before the host has git
        return ()
    permitted = _permitted(sandbox, owner, create=False)

    def inspect() -> str:
        source = Source(permitted)
        needed = source.size + source.history_size
        source.require_room(needed, Build.of(sandbox).disk, "the sandbox's disk", "raise diskSize")
        return "git-lfs" if any(each.uses_lfs for each in source.repositories) else ""

    return tuple(run_as(owner, inspect, OWNER_SECONDS).split()) if permitted.folder.exists() else ()


def is_due(record: Record) -> bool:
    """Whether the guest lacks the copy that is declared."""
    copy = record.guest.copy
    return bool(record.sandbox.workspace) and not (copy and copy.arrived and not is_outdated(record))


def copying(sandbox: Sandbox) -> list[str]:
    """For the plan."""
    workspace = sandbox.workspace
    return [f"copy {with_name(workspace.host_path, sandbox.name)} to {WORKSPACE}"] if workspace else []


def is_outdated(record: Record) -> bool:
    """Whether the guest has a copy that is not the declared one."""
    copy, workspace = record.guest.copy, record.sandbox.workspace
    return bool(copy and (not workspace or (workspace.host_path, record.owner) != (copy.host_path, copy.owner)))


def _is_covered(instance: Instance) -> bool:
    """Whether a host folder is mounted where the copy is, or would go."""
    boot = instance.booted()
    return any(PurePosixPath(disk.guest_path).is_relative_to(WORKSPACE) for disk in (boot.disks if boot else ()))


def make(instance: Instance) -> None:
    """In a running guest. Can be repeated, and takes a copy that is in place for done."""
    with instance.one_at_a_time("copy"):
        store, record = instance.store, instance.store.record()
        if not is_due(record) or is_outdated(record):
            return
        if _is_covered(instance):
            raise Failure(f"a host folder is still mounted at {WORKSPACE}; run site.yml, which restarts the guest")
        assert record.sandbox.workspace
        copy = Copy(record.sandbox.workspace.host_path, record.owner)
        store.progress(copy=copy)
        transfer = _transfer(instance, copy)
        with instance.unlocked():
            if is_new := not transfer.has_copy():
                kept = transfer.retire()
                transfer.copy_in(_permitted(record.sandbox, record.owner, create=True))
        store.progress(copy=replace(copy, arrived=True))
        if is_new:
            _log_kept(instance, kept)
            store.log(HostEvent(EventType.COPIED, subject=copy.host_path))


def refresh(instance: Instance, with_history: bool) -> None:
    """Bring the mirror up to date, for `airlock diff`, `apply` and `fetch`."""
    with instance.one_at_a_time("copy"):
        if _has_guest(instance):
            with ExitStack() as stack:
                if instance.state() is State.STOPPED or instance.backend.power(instance.name) is Power.STOPPED:
                    stack.enter_context(_booted_offline(instance))
                elif not _is_reachable(instance):
                    raise Failure(f"{instance.name} is frozen, or a mount hides its copy; run site.yml")
                _export(instance, with_history, COPY_SECONDS)


@contextmanager
def keeping_work(instance: Instance, force: bool, rewinds: bool = False) -> Iterator[KeptWork]:
    """Around whatever deletes or `rewinds` the guest's files. The block runs once the work is on the host's disk."""
    result = KeptWork()
    try:
        has_copy = bool(instance.store.record().guest.copy)
    except files.Damaged as damaged:  # only the record says whose the work is
        has_copy = False
        if any(layout.workspaces("").glob(f"*/{instance.name}")):
            if not force:
                raise NotKept(str(damaged)) from None
            result.failure = str(damaged)
    if not has_copy:
        yield result
        return
    if force:
        instance.stop()  # which also ends a transfer that the guest is stalling
    with instance.one_at_a_time("copy"):
        try:
            _final_export(instance, FORCED_SECONDS if force else KEEP_SECONDS)
        except (Failure, OSError) as error:
            with suppress(JournalError):
                instance.store.log(HostEvent(EventType.WORK_NOT_KEPT, str(error)))
            if not force:
                raise NotKept(str(error)) from error
            result.failure = str(error)
        copy = instance.store.record().guest.copy
        if copy and rewinds:
            result.kept = _log_kept(instance, _transfer(instance, copy).branch_off())
            instance.store.progress(copy=replace(copy, arrived=False))
        yield result
        if copy and not rewinds:
            result.kept = _log_kept(instance, _transfer(instance, copy).retire())
            with suppress(OSError):  # on a full disk; retiring twice does no harm
                instance.store.progress(copy=None)


def give_up(instance: Instance) -> None:
    """For a copy that is outdated. Its files stay in the guest, and its mirror is retired."""
    with keeping_work(instance, instance.store.record().sandbox.force):
        instance.stop()


def _final_export(instance: Instance, seconds: float) -> None:
    """First as it runs, so that a failure disturbs nobody. Then once nothing of the agent's can be writing."""
    if not _has_guest(instance):
        return
    if _is_reachable(instance):
        _export(instance, True, seconds)
    with _booted_offline(instance):
        _export(instance, True, seconds)


def _export(instance: Instance, with_history: bool, seconds: float) -> None:
    record = instance.store.record()
    copy = record.guest.copy
    assert copy
    transfer, canaries = _transfer(instance, copy), instance.store.revision().canaries.files
    planted = [path.removeprefix(f"{WORKSPACE}/") for path in canaries if path.startswith(f"{WORKSPACE}/")]
    with instance.backend.making_room(instance.name), instance.unlocked():
        if copy.arrived or transfer.has_copy():
            transfer.export(with_history, seconds, planted)


def _has_guest(instance: Instance) -> bool:
    if not instance.store.record().guest.copy or not instance.backend.power(instance.name):
        return False
    instance.require(Step.EXPORT)
    return True


def _is_reachable(instance: Instance) -> bool:
    is_running = instance.backend.power(instance.name) is Power.RUNNING
    return is_running and bool(instance.booted()) and not _is_covered(instance)


@contextmanager
def _booted_offline(instance: Instance) -> Iterator[None]:
    """The guest runs with no network, no host folder and no way in, and is stopped afterwards."""
    instance.require(Step.EXPORT)
    try:
        instance.start_offline()
        yield
    finally:
        if not (is_restarted := instance.booted()):
            instance.stop(force=True)
    if is_restarted:
        raise Failure(f"{instance.name} was started meanwhile; try again")


def _transfer(instance: Instance, copy: Copy) -> Transfer:
    def command(argv: Sequence[str], as_root: bool) -> list[str]:
        uid, home = (0, "/root") if as_root else (GUEST_ID, f"/home/{GUEST_USER}")
        return instance.backend.command(instance.name, argv, {"HOME": home}, uid, "/", piped=True)

    return Transfer(instance.name, copy.owner, instance.store.record().guest.build.disk, command)


def _permitted(sandbox: Sandbox, owner: Owner, create: bool) -> PermittedFolder:
    folder = mounts.workspace_folder(sandbox, owner, create)
    return PermittedFolder(folder, mounts.history_check(sandbox, owner), mounts.guest_written())


def _log_kept(instance: Instance, kept: str) -> str:
    if kept:
        with suppress(JournalError):
            instance.store.log(HostEvent(EventType.WORK_KEPT, subject=kept))
    return kept
