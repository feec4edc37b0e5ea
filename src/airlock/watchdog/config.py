"""What the watchdog knows about one sandbox, running or not."""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from airlock.host import backends, layout
from airlock.host.files import Damaged
from airlock.host.layout import SandboxPaths
from airlock.host.operations import damage
from airlock.host.state.renewals import Renewals
from airlock.host.state.store import Store, without_expired
from airlock.host.state.vault import Vault
from airlock.library.compiler import nftables
from airlock.watchdog.metrics import Metrics


class Config:
    """A sandbox's stored documents at one moment."""

    def __init__(self, store: Store, stamp: str) -> None:
        self.stamp, self.record, stored = stamp, store.record(), store.stored_revision()
        now = time.time()
        self.revision = without_expired(stored, now)  # whether or not that was stored yet
        _ = self.revision.digest  # cached here, off the loop
        self.listed = self.revision.listed
        self.ruleset, self.vault = nftables(self.revision, store.paths.published.exists()), Vault.of(store)
        self.due = min(filter(None, (self.record.expires, stored.expires)), default=None)  # when something runs out
        self.renewals = Renewals.of(store).in_force(self.revision, self.record.owner)
        self.renewed = {credential.name: last.secret(now) for credential, last in self.renewals.items()}
        ends = (self.revision.expires, *(last.key.expires for last in self.renewals.values()))
        self.good_until = min((end for end in ends if end and end > now), default=math.inf)


class ConfigCache:
    def __init__(self, paths: SandboxPaths) -> None:
        self.paths, self.store, self.metrics = paths, Store(paths), Metrics(paths.name)
        self.jobs_started: dict[str, float] = {}
        self.complaints: deque[str] = deque(maxlen=8)  # those that the system log has had lately
        self._config: Config | None = None
        self._version: object = None
        self._documents = list(damage.documents(paths))
        self._surveyed: object = None
        self._damage: list[Damaged] = []

    async def require_whole(self) -> None:
        """Raises Damaged. Like `get`, it reads only after a change. The lease file's time changes at each renewal."""
        copies = (*self._documents, *map(layout.spare, self._documents), *backends.key_files(self.paths))
        version = [_version(copy, with_time=copy != self.paths.lease) for copy in copies]
        if version != self._surveyed:
            self._damage = await asyncio.to_thread(damage.survey, self.paths, lambda: True, with_guards=False)
            self._surveyed = version
        if self._damage:
            raise self._damage[0].with_traceback(None)

    @property
    def listed(self) -> frozenset[str]:
        """The names and wildcards that the policy allowed when it was last read."""
        return self._config.listed if self._config else frozenset()

    async def get(self) -> Config:
        """Read again only after a change, and in a thread: a long policy must not delay another sandbox's lease."""
        stamp = self.store.stamp()
        version, config = (stamp, _version(self.paths.record), _version(self.paths.renewals)), self._config
        if not config or version != self._version or time.time() >= config.good_until:
            config = await asyncio.to_thread(Config, self.store, stamp)
            self._config, self._version, self.metrics.revision = config, version, config.revision
        return config


def _version(path: Path, with_time: bool = True) -> object:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, with_time and status.st_mtime_ns
    return None
