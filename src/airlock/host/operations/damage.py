"""Every file that a sandbox's state is read from, and which of them are damaged.

While any is, the sandbox's state is `damaged`: the watchdog gives it no lease, and it does not start. `apply/repair`
ends that. Whatever loops over sandboxes takes what it needs from each with `files.unless_damaged`, and so goes on.
A new document must be added to `documents`; a test fails until it is.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from airlock.host import backends, files, layout
from airlock.host.files import Damaged
from airlock.host.layout import SandboxPaths
from airlock.host.mounts import sources, watching
from airlock.host.operations import inheritance
from airlock.host.operations.entry import Entry
from airlock.host.state import guard_files
from airlock.host.state.boot import Boot
from airlock.host.state.proposals import Proposals
from airlock.host.state.renewals import Renewals
from airlock.host.state.store import Record, Store
from airlock.host.state.templates import Stored
from airlock.host.state.vault import Vault
from airlock.host.state.watchdog_files import Loaded, Progress, Reported
from airlock.library.compiler import Site
from airlock.library.policy import Revision
from airlock.protocol.quarantine import QuarantineRecord


def documents(paths: SandboxPaths) -> dict[Path, type]:
    return {
        paths.record: Record,
        paths.revision: Revision,
        paths.secrets: Vault,
        paths.quarantine: QuarantineRecord,
        paths.entry: Entry,
        paths.proposals: Proposals,
        paths.renewals: Renewals,
        paths.watcher_progress: Progress,
        paths.watched: Boot,
        paths.lease: Loaded,
        paths.reported: Reported,
        **watching.documents(paths.staging),
        **backends.documents(paths),
    }


def host_documents() -> dict[Path, type]:
    """These belong to no sandbox, and shut none."""
    templates = dict.fromkeys(map(layout.template, layout.templates()), Stored)
    return {layout.settings(): Site, **templates, **sources.host_documents(), **inheritance.host_documents()}


def survey(paths: SandboxPaths, has_instance: Callable[[], bool], with_guards: bool = True) -> list[Damaged]:
    """The watchdog may not read Guard's files, and hears of them from Guard."""
    found = [each for path, kind in documents(paths).items() for each in _raised_by(partial(files.check, path, kind))]
    if not paths.exists():
        return found
    boot = files.unless_damaged(partial(files.load, paths.watched, Boot))
    found += _missing(paths.record, *([watching.record_file(paths.staging)] if boot and boot.disks else []))
    if faults := list(_faults_in_use(paths, with_guards)):
        record = files.unless_damaged(Store(paths).find_record)
        found += faults if (not record or record.guest.handed_over) and has_instance() else []
    return found


def _faults_in_use(paths: SandboxPaths, with_guards: bool) -> Iterator[Damaged]:
    """These are no damage to a sandbox that is still being made, or is being removed."""
    yield from _missing(paths.revision, paths.secrets)
    for path, is_whole in backends.key_files(paths).items():
        if not is_whole(path):
            yield Damaged(path, "it is no key")
    for path in (paths.spent, paths.names) if with_guards else ():
        yield from _raised_by(partial(guard_files.check, path))


def _missing(*required: Path) -> list[Damaged]:
    return [Damaged(path, "it is missing") for path in required if not files.exists(path)]


def describe(damage: list[Damaged]) -> str:
    """Each file, and then each cure once."""
    faults = [f"{each.path} is damaged ({each.fault})" for each in damage]
    return "; ".join([*faults, *dict.fromkeys(each.cure for each in damage)])


def _raised_by(check: Callable[[], object]) -> Iterator[Damaged]:
    try:
        check()
    except Damaged as damaged:
        yield damaged
