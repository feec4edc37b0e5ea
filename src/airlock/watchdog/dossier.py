"""What the watchdog knows about one sandbox, running or not."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass

from airlock.host.paths import SandboxPaths
from airlock.host.store import Record, Store, without_expired
from airlock.host.vault import Vault
from airlock.watchdog.metrics import Metrics
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile import nftables
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.revision import Revision


@dataclass(frozen=True)
class Papers:
    """A sandbox's stored documents at one moment."""

    stamp: str
    record: Record
    revision: Revision  # without what has expired, whether or not that was stored yet
    ruleset: str
    vault: Vault
    due: float | None  # when something stored runs out


class Dossier:
    def __init__(self, place: SandboxPaths) -> None:
        self.place, self.store, self.metrics = place, Store(place), Metrics(place.name)
        self.jobs_started: dict[str, float] = {}
        self._papers: Papers | None = None
        self._version: object = None

    async def papers(self) -> Papers:
        """Read again only after a change, and in a thread: a long policy must not delay another sandbox's lease."""
        stamp = self.store.stamp()
        version, papers = (stamp, self.store.record_file.stat().st_mtime_ns), self._papers
        if not papers or version != self._version or time.time() >= (papers.revision.expires or float("inf")):
            papers = await asyncio.to_thread(self._read, stamp)
            self._papers, self._version, self.metrics.revision = papers, version, papers.revision
        return papers

    def _read(self, stamp: str) -> Papers:
        record, stored = self.store.record(), self.store.stored_revision()
        revision = without_expired(stored, time.time())
        _ = revision.digest  # cached here, off the loop
        due = min(filter(None, (record.expires, stored.expires)), default=None)
        return Papers(stamp, record, revision, nftables(revision), Vault.of(self.store), due)
