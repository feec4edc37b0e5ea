"""Giving a guest its owner's home files: at each start, and when the list of them changes."""

import sys

from airlock.host.guest import first_run
from airlock.host.journal import EventType, HostEvent
from airlock.host.operations.instance import Instance
from airlock.host.state.renewals import Renewals
from airlock.host.state.store import Record
from airlock.host.state.vault import Vault
from airlock.library.backend import Failure
from airlock.library.clouds import guest_variables
from airlock.text import printable

_MAX_NOTES = 20
_KEPT = "the guest has changed its own; to get yours, delete that one and restart the sandbox"


def pending(record: Record) -> list[str]:
    """It looks at no file, since each `airlock run` asks."""
    wanted = record.sandbox.home_files
    return ["copy the owner's home files"] if wanted and wanted != record.guest.home_files else []


def copy(instance: Instance) -> None:
    """After the guest's settings are written. Whatever is not copied is named, and the sandbox starts without it."""
    record = instance.store.record()
    if not record.guest.handed_over:
        return
    if record.sandbox.home_files:
        try:
            copied, notes = _transfer(instance, record)
        except Failure as failure:
            copied, notes = [], [f"the home files were not copied: {failure}"]
        _tell(instance, copied, notes)
    if record.guest.home_files != record.sandbox.home_files:
        instance.record_written(home_files=record.sandbox.home_files)


def _transfer(instance: Instance, record: Record) -> tuple[list[str], list[str]]:
    from airlock.host.home import transfer  # only here, so that a sandbox with none does not wait for it to load

    sandbox, vault, revision = record.sandbox, Vault.of(instance.store), instance.store.revision()
    held = vault.for_guest(revision)
    seeded = first_run.home_files(sandbox.agent, guest_variables(sandbox, revision.policy, held) | held)
    printed = [text for last in Renewals.of(instance.store).by_name.values() for text in last.texts]
    with instance.unlocked():
        packed = transfer.pack(sandbox, record.owner, [*vault.values.values(), *printed], seeded)
        received = transfer.send(instance.backend, sandbox, packed) if packed.paths else transfer.Received([], [])
    reasons = packed.left_out | dict.fromkeys(received.kept, _KEPT)
    return [f"~/{path}" for path in received.copied], [f"~/{path} is left out: {why}" for path, why in reasons.items()]


def _tell(instance: Instance, copied: list[str], notes: list[str]) -> None:
    if len(notes) > _MAX_NOTES:
        notes = [*notes[:_MAX_NOTES], f"{len(notes) - _MAX_NOTES:,} more home files are left out"]
    events = [HostEvent(EventType.HOME_FILES_LEFT_OUT, printable(note)) for note in notes]
    if copied:
        events.append(HostEvent(EventType.HOME_FILES_COPIED, f"{len(copied):,} in all", entries=tuple(copied)))
    if events:
        instance.store.log(*events)
    with instance.unlocked():  # a terminal can block
        sys.stderr.writelines(f"airlock: {printable(note)}\n" for note in notes)
