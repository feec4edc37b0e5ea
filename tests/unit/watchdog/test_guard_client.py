"""How long the watchdog waits for a Guard."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure
from airlock.protocol import to_line
from airlock.protocol.control import Beat, Status
from airlock.watchdog import guard_client


def test_the_replacement_of_a_silent_guard_has_longer_for_its_first_answer(monkeypatch):
    async def wait_for(answer, seconds):
        waits.append(seconds)
        return await answer

    waits, line = [], to_line(Status())
    reader = SimpleNamespace(readline=AsyncMock(side_effect=[line, TimeoutError, TimeoutError, line, line]))
    monkeypatch.setattr(asyncio, "open_unix_connection", AsyncMock(return_value=(reader, Mock())))
    monkeypatch.setattr(asyncio, "wait_for", wait_for)
    monkeypatch.setattr(guard_client, "systemd", killed := AsyncMock())
    client = guard_client.GuardClient(SimpleNamespace(paths=SandboxPaths("box"), metrics=None), None)
    for _ in range(5):
        with suppress(Failure):
            asyncio.run(client._send(Beat()))
    assert waits == [30, 30, 120, 120, 30] and killed.await_count == 2
