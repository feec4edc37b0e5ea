"""The watchdog's end of one Guard's control socket."""

from __future__ import annotations

import asyncio

from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure
from airlock.protocol import control
from airlock.protocol.control import Command, Configure, Status
from airlock.watchdog.jobs import systemd

HUNG_SECONDS = 30  # its lease has usually run out long before; this is when it is replaced


class GuardClient:
    def __init__(self, paths: SandboxPaths) -> None:
        self._paths = paths
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None

    async def send(self, command: Command) -> Status:
        is_long = isinstance(command, Configure)
        line = await asyncio.to_thread(control.command_line, command) if is_long else control.command_line(command)
        try:
            return await asyncio.wait_for(self._exchange(line), HUNG_SECONDS)
        except (OSError, ValueError) as error:
            self.close()
            if isinstance(error, TimeoutError):
                await systemd("systemctl", "kill", "--signal=KILL", f"airlock-guard@{self._paths.name}.service")
            raise Failure("Guard does not answer") from error

    async def _exchange(self, line: bytes) -> Status:
        if not self._streams:
            self._streams = await asyncio.open_unix_connection(self._paths.control_socket, limit=control.MAX_STATUS)
        reader, writer = self._streams
        writer.write(line)
        return control.parse_status(await reader.readline())
