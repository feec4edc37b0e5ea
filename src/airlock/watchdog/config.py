"""What the watchdog knows about one sandbox, running or not."""

import asyncio
import math
import os
import time
from collections import deque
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
        self._reread = asyncio.Event()
        # Made once, since making a path takes longer than looking at its file.
        self._sources = (paths.revision, paths.secrets, paths.published, paths.record, paths.renewals)
        self._quarantine = (paths.quarantine, layout.spare(paths.quarantine))
        documents = damage.documents(paths)
        self._copies = [copy for copy in (*documents, *map(layout.spare, documents)) if copy != paths.lease]
        self._surveyed: object = None
        self._damage: list[Damaged] = []

    async def require_whole(self) -> None:
        """Raises Damaged. Like `get`, it reads only after a change. The lease file's time changes at each renewal."""
        copies = (*self._copies, *backends.key_files(self.paths))
        version = (*map(_version, copies), _version(self.paths.lease, with_time=False))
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
        version, config = tuple(map(_version, self._sources)), self._config
        if not config or version != self._version or time.time() >= config.good_until:
            config = await asyncio.to_thread(Config, self.store, self.store.stamp())
            self._config, self._version, self.metrics.revision = config, version, config.revision
            self._reread.set()
        return config

    async def replacement_of(self, config: Config) -> None:
        """Waits until `get`, which each heartbeat calls, has read another."""
        while self._config is config:
            self._reread.clear()
            await self._reread.wait()

    def is_quarantined(self) -> bool:
        return any(map(_version, self._quarantine))


def _version(path: Path, with_time: bool = True) -> object:
    try:
        status = os.stat(path)  # noqa: PTH116 - some forty times a second for each sandbox
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, with_time and status.st_mtime_ns
