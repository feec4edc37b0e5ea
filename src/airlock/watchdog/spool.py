"""What a killed watchdog must not forget about alarms. It lies under /run, so neither a slow nor a full disk matters.

A quarantine record waits here from before the cut until `quarantine.impose` has stored it, also while the sandbox is
stopped. The replaced paths that were reported last as long as the airlock, since the next start protects them again.
"""

from pathlib import Path

from airlock.host import files
from airlock.host.layout import SandboxPaths
from airlock.host.state.store import load_quarantine
from airlock.host.state.watchdog_files import Reported
from airlock.protocol.quarantine import QuarantineRecord


def save(paths: SandboxPaths, record: QuarantineRecord, reported: frozenset[str]) -> None:
    """In this order, so that no path counts as reported while its record could still be lost."""
    files.save(paths.spooled(record.incident, record.pause), record)
    if reported:
        files.save(paths.reported, Reported(tuple(sorted(reported))))


def load(paths: SandboxPaths) -> tuple[tuple[QuarantineRecord, ...], frozenset[str]]:
    records = [record for path in paths.all_spooled() if (record := _take_up(paths, path))]
    reported = files.load(paths.reported, Reported) or Reported(())
    return tuple(records), frozenset(reported.paths)


def _take_up(paths: SandboxPaths, path: Path) -> QuarantineRecord | None:
    """A damaged one reads as a new quarantine, and is spooled as that, so that storing it takes it out of the spool."""
    record = load_quarantine(path)
    if record and path != paths.spooled(record.incident, record.pause):
        save(paths, record, frozenset())
        path.unlink()
    return record
