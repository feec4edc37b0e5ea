"""What the watchdog knows about one sandbox, running or not."""

import asyncio
import time
from dataclasses import dataclass

from airlock.host.layout import SandboxPaths
from airlock.host.state.store import Record, Store, without_expired
from airlock.host.state.vault import Vault
from airlock.library.compiler import nftables
from airlock.library.policy import Revision
from airlock.watchdog.metrics import Metrics


@dataclass(frozen=True)
class Config:
    """A sandbox's stored documents at one moment."""

    stamp: str
    record: Record
    revision: Revision  # without what has expired, whether or not that was stored yet
    ruleset: str
    vault: Vault
    due: float | None  # when something stored runs out


class ConfigCache:
    def __init__(self, paths: SandboxPaths) -> None:
        self.paths, self.store, self.metrics = paths, Store(paths), Metrics(paths.name)
        self.jobs_started: dict[str, float] = {}
        self._config: Config | None = None
        self._version: object = None

    async def get(self) -> Config:
        """Read again only after a change, and in a thread: a long policy must not delay another sandbox's lease."""
        stamp = self.store.stamp()
        version, config = (stamp, self.store.record_file.stat().st_mtime_ns), self._config
        if not config or version != self._version or time.time() >= (config.revision.expires or float("inf")):
            config = await asyncio.to_thread(self._read, stamp)
            self._config, self._version, self.metrics.revision = config, version, config.revision
        return config

    def _read(self, stamp: str) -> Config:
        record, stored = self.store.record(), self.store.stored_revision()
        revision = without_expired(stored, time.time())
        _ = revision.digest  # cached here, off the loop
        due = min(filter(None, (record.expires, stored.expires)), default=None)
        return Config(stamp, record, revision, nftables(revision), Vault.of(self.store), due)
