"""The watchdog's end of one Guard's control socket."""

import asyncio
from collections.abc import Callable

from airlock.library.backend import Failure
from airlock.library.policy import HostNetwork
from airlock.protocol import control
from airlock.protocol.control import Beat, Command, Configure, Cut, Status, Usage
from airlock.watchdog.config import Config, ConfigCache
from airlock.watchdog.jobs import systemd

HUNG_SECONDS = 30  # its lease has usually run out long before; this is when it is replaced
_STARTING = 4  # times as long for its replacement, which a host that is short of CPU would never see start


class GuardClient:
    def __init__(self, cache: ConfigCache, host_network: Callable[[], HostNetwork]) -> None:
        self._paths, self._metrics, self._host_network = cache.paths, cache.metrics, host_network
        self.stamp = ""  # of the stored files that Guard enforced at its last answer
        self.renewed = 0.0  # when the last command ended whose key it had then
        self.usage = Usage()
        self._answer: tuple[bytes, Status] | None = None  # an idle Guard gives the same one each time
        self._is_replaced = False  # and the new one has not answered yet
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None

    async def ask(self, config: Config, command: Beat | Cut) -> str:
        """Why Guard carries nothing, if so. Failure unless it enforces the stored revision, with the stored secrets."""
        network = self._host_network()
        expected = (config.revision.digest, f"{config.stamp} {hash((network, *config.renewed.items()))}")
        status = await self._send(command)
        if status.error and not status.digest:  # its files are damaged, so it gets no secret, and its figures are none
            return status.error
        if (status.digest, status.stamp) != expected:
            settings = config.vault.for_guard(config.revision, network, expected[1], config.renewed)
            refusal = (await self._send(settings)).error
            status = await self._send(command)
            if (status.digest, status.stamp) != expected:
                raise Failure(f"Guard does not take the stored revision: {refusal}")
        self.stamp = config.stamp
        self.renewed = max((last.ended for last in config.renewals.values()), default=0)
        self.usage = self._metrics.usage = status.usage
        return status.error

    async def _send(self, command: Command) -> Status:
        is_long = isinstance(command, Configure)
        line = await asyncio.to_thread(control.command_line, command) if is_long else control.command_line(command)
        try:
            return await asyncio.wait_for(self._exchange(line), HUNG_SECONDS * (_STARTING if self._is_replaced else 1))
        except (OSError, ValueError) as error:
            self.close()
            if isinstance(error, TimeoutError):
                self._is_replaced = True
                await systemd("systemctl", "kill", "--signal=KILL", f"airlock-guard@{self._paths.name}.service")
            raise Failure("Guard does not answer") from error

    async def _exchange(self, line: bytes) -> Status:
        if not self._streams:
            self._streams = await asyncio.open_unix_connection(self._paths.control_socket, limit=control.MAX_STATUS)
        reader, writer = self._streams
        writer.write(line)
        answer = await reader.readline()
        if not self._answer or answer != self._answer[0]:
            self._answer = answer, control.parse_status(answer)
        self._is_replaced = False
        return self._answer[1]
