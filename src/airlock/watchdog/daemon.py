"""Keeps one monitor for each airlock, answers `airlock`, and starts the jobs that are due."""

from __future__ import annotations

import asyncio
import json
import os
import socket
import sys
from contextlib import closing, suppress

from airlock.host import layout
from airlock.host.layout import SandboxPaths
from airlock.host.mounts.calls import mount_points
from airlock.host.network.addresses import host_network
from airlock.host.network.lease_status import LeaseStatus
from airlock.library.backend import Failure
from airlock.library.policy import encode
from airlock.watchdog import metrics
from airlock.watchdog.config import ConfigCache
from airlock.watchdog.jobs import start_due_jobs
from airlock.watchdog.monitor import Monitor

_ADDRESS_CHANGES = 0x10 | 0x100  # RTMGRP_IPV4_IFADDR and RTMGRP_IPV6_IFADDR


class Watchdog:
    def __init__(self) -> None:
        self._dossiers: dict[str, ConfigCache] = {}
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
            self._patrol(), self._follow_addresses(), self._errands(), self._export(), self._follow_mounts()
        )

    async def _patrol(self) -> None:
        while True:
            self._scan()
            _tell_systemd(b"READY=1\nWATCHDOG=1")
            await asyncio.sleep(1)

    def _scan(self) -> None:
        self._dossiers = {
            paths.name: self._dossiers.get(paths.name) or ConfigCache(paths) for paths in layout.sandboxes()
        }
        for name, monitor in list(self._monitors.items()):
            if name not in self._dossiers or not monitor.is_current():
                self._monitors.pop(name).close()
        for name in self._dossiers.keys() - self._monitors.keys():
            if SandboxPaths(name).watched.exists():
                with suppress(OSError):  # it is being taken down, and has no lease meanwhile
                    self._monitors[name] = Monitor(self._dossiers[name], lambda: self._network)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            request = json.loads(await reader.readline())
            if request["wake"]:
                self._scan()
            monitors = {name: self._monitors.get(name) for name in request["names"]}
            for monitor in filter(None, monitors.values() if request["wake"] else ()):
                monitor.wake()
            lease_statuses = {name: monitor.pulse() if monitor else LeaseStatus() for name, monitor in monitors.items()}
            writer.write(json.dumps(encode(lease_statuses)).encode() + b"\n")
            await writer.drain()

    async def _follow_addresses(self) -> None:
        """An address that the host gains is off limits to guests from then on."""
        while True:
            with suppress(OSError):  # an overflow means news too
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
            # Staging ends before a monitor begins, so those that last through the reading are judged fairly.
            monitors = list(self._monitors.values())
            mounted = await asyncio.to_thread(mount_points, "1")
            for monitor in filter(Monitor.is_current, monitors):
                with suppress(Failure, OSError):  # it is being taken down
                    monitor.check_mounts(mounted)
            await asyncio.sleep(1)

    async def _errands(self) -> None:
        while True:
            for dossier in list(self._dossiers.values()):
                with suppress(Failure, OSError):  # damage shows as its sandbox's cause
                    await start_due_jobs(dossier)
            await asyncio.sleep(1)

    async def _export(self) -> None:
        while True:
            for name, dossier in self._dossiers.items():
                dossier.metrics.leased = name in self._monitors and self._monitors[name].pulse().open
                dossier.metrics.quarantined = dossier.paths.quarantine.exists()
            try:
                await asyncio.to_thread(metrics.write, metrics.render(each.metrics for each in self._dossiers.values()))
            except OSError as error:
                print(f"cannot write the metrics: {error}", file=sys.stderr)
            await asyncio.sleep(metrics.INTERVAL)


def _tell_systemd(message: bytes) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(message, os.environ["NOTIFY_SOCKET"])
