"""What a killed watchdog must not forget about alarms. It lies under /run, so neither a slow nor a full disk matters.

A quarantine record waits here from before the cut until `quarantine.impose` has stored it, also while the sandbox is
stopped. The replaced paths that were reported last as long as the airlock, since the next start protects them again.
"""

from dataclasses import dataclass

from airlock.host import files
from airlock.host.layout import SandboxPaths
from airlock.protocol.quarantine import QuarantineRecord


@dataclass(frozen=True)
class _Reported:
    paths: tuple[str, ...] = ()


def save(paths: SandboxPaths, record: QuarantineRecord, reported: frozenset[str]) -> None:
    """In this order, so that no path counts as reported while its record could still be lost."""
    files.save(paths.spooled(record.incident, record.pause), record)
    if reported:
        files.save(paths.run / "reported.json", _Reported(tuple(sorted(reported))))


def load(paths: SandboxPaths) -> tuple[tuple[QuarantineRecord, ...], frozenset[str]]:
    records = (files.load(path, QuarantineRecord) for path in paths.all_spooled())
    reported = files.load(paths.run / "reported.json", _Reported) or _Reported()
    return tuple(filter(None, records)), frozenset(reported.paths)
