"""Keeps one monitor for each airlock, answers `airlock`, and starts the jobs that are due."""

import asyncio
import json
import os
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from airlock.host import files, layout
from airlock.host.layout import SandboxPaths
from airlock.host.mounts.calls import mount_points
from airlock.host.network import address_filter
from airlock.host.network.addresses import host_network
from airlock.library.backend import Failure
from airlock.library.codec import decode
from airlock.protocol import to_line
from airlock.protocol.lease import LeaseRequest, LeaseStatus
from airlock.watchdog import metrics
from airlock.watchdog.config import ConfigCache
from airlock.watchdog.jobs import keep_filter_current, start_due_jobs
from airlock.watchdog.monitor import Monitor

_ADDRESS_CHANGES = 0x10 | 0x100  # RTMGRP_IPV4_IFADDR and RTMGRP_IPV6_IFADDR


class Watchdog:
    def __init__(self) -> None:
        self._caches: dict[str, ConfigCache] = {}
        self._monitors: dict[str, Monitor] = {}
        self._addresses = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self._addresses.bind((0, _ADDRESS_CHANGES))
        self._network = host_network()

    async def run(self) -> None:
        """If one of these loops dies, the process does, and every lease runs out."""
        os.umask(0o077)
        await asyncio.start_unix_server(self._answer, layout.watchdog_socket())
        self._scan()
        await asyncio.gather(
            self._keep_scanning(), self._follow_addresses(), self._start_jobs(), self._export(), self._follow_mounts()
        )

    async def _keep_scanning(self) -> None:
        while True:
            self._scan()
            _tell_systemd(b"READY=1\nWATCHDOG=1")
            await asyncio.sleep(1)

    def _scan(self) -> None:
        caches = (self._caches.get(name) or ConfigCache(SandboxPaths(name)) for name in layout.sandbox_names())
        self._caches = {cache.paths.name: cache for cache in caches if cache.paths.exists()}
        for name, monitor in list(self._monitors.items()):
            if name not in self._caches or not monitor.is_current():
                self._monitors.pop(name).close()
        for name in self._caches.keys() - self._monitors.keys():
            if self._caches[name].paths.watched.exists():
                with self._confined_to(name):
                    self._monitors[name] = Monitor(self._caches[name], lambda: self._network)

    @contextmanager
    def _confined_to(self, name: str) -> Iterator[None]:
        """Whatever goes wrong with one sandbox, the others keep their leases. It is told once, and tried again."""
        try:
            yield
        except Exception as error:
            text = _in_words(error)
            if name in self._caches and text not in self._caches[name].complaints:
                self._caches[name].complaints.append(text)
                print(f"{name}: {text}", file=sys.stderr)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            request = decode(LeaseRequest, json.loads(await reader.readline()))
            if request.wake:
                self._scan()
            monitors = {name: self._monitors.get(name) for name in request.names}
            for monitor in filter(None, monitors.values() if request.wake else ()):
                monitor.wake()
            statuses = {name: monitor.status() if monitor else LeaseStatus() for name, monitor in monitors.items()}
            writer.write(to_line(statuses))
            await writer.drain()

    async def _follow_addresses(self) -> None:
        """An address that the host gains is off limits to guests from then on."""
        while True:
            with suppress(OSError):  # an overflow also means that something changed
                await asyncio.get_running_loop().sock_recv(self._addresses, 65536)
            with suppress(OSError):
                while self._addresses.recv(65536):
                    pass
            if (network := await asyncio.to_thread(host_network)) != self._network:
                self._network = network
                for monitor in self._monitors.values():
                    monitor.wake()

    async def _follow_mounts(self) -> None:
        while True:
            # Staging ends before a monitor begins, so a monitor that outlasts the reading has all its mounts in it.
            monitors = dict(self._monitors)
            mounted = await asyncio.to_thread(mount_points, "1")
            for name, monitor in monitors.items():
                with self._confined_to(name):
                    if monitor.is_current():
                        monitor.check_mounts(mounted)
            await asyncio.sleep(1)

    async def _start_jobs(self) -> None:
        while True:
            host_facts = address_filter.host_facts(self._network)
            for name, cache in list(self._caches.items()):
                with self._confined_to(name):
                    await start_due_jobs(cache)
                    await keep_filter_current(cache, host_facts)
            await asyncio.sleep(1)

    async def _export(self) -> None:
        while True:
            for name, cache in self._caches.items():
                cache.metrics.leased = name in self._monitors and self._monitors[name].status().open
                cache.metrics.quarantined = files.exists(cache.paths.quarantine)
            try:
                await asyncio.to_thread(metrics.write, metrics.render(each.metrics for each in self._caches.values()))
            except OSError as error:
                print(f"cannot write the metrics: {error}", file=sys.stderr)
            await asyncio.sleep(metrics.INTERVAL)


def _in_words(error: Exception) -> str:
    """A damaged file, or an airlock that is being taken down, says so. Any other error's text may hold a secret."""
    if isinstance(error, Failure | OSError):
        return str(error)
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def _tell_systemd(message: bytes) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(message, os.environ["NOTIFY_SOCKET"])
