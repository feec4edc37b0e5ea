"""What the watchdog knows about one sandbox, running or not."""

import asyncio
import time

from airlock.host.layout import SandboxPaths
from airlock.host.state.store import Store, without_expired
from airlock.host.state.vault import Vault
from airlock.library.compiler import nftables
from airlock.watchdog.metrics import Metrics


class Config:
    """A sandbox's stored documents at one moment."""

    def __init__(self, store: Store, stamp: str) -> None:
        self.stamp, self.record, stored = stamp, store.record(), store.stored_revision()
        self.revision = without_expired(stored, time.time())  # whether or not that was stored yet
        _ = self.revision.digest  # cached here, off the loop
        self.listed = frozenset(rule.host for rule in (*self.revision.policy.egress, *self.revision.granted))
        self.ruleset, self.vault = nftables(self.revision), Vault.of(store)
        self.due = min(filter(None, (self.record.expires, stored.expires)), default=None)  # when something runs out


class ConfigCache:
    def __init__(self, paths: SandboxPaths) -> None:
        self.paths, self.store, self.metrics = paths, Store(paths), Metrics(paths.name)
        self.jobs_started: dict[str, float] = {}
        self._config: Config | None = None
        self._version: object = None

    @property
    def listed(self) -> frozenset[str]:
        """The names and wildcards that the policy allowed when it was last read."""
        return self._config.listed if self._config else frozenset()

    async def get(self) -> Config:
        """Read again only after a change, and in a thread: a long policy must not delay another sandbox's lease."""
        stamp = self.store.stamp()
        version, config = (stamp, self.store.record_file.stat().st_mtime_ns), self._config
        if not config or version != self._version or time.time() >= (config.revision.expires or float("inf")):
            config = await asyncio.to_thread(Config, self.store, stamp)
            self._config, self._version, self.metrics.revision = config, version, config.revision
        return config
