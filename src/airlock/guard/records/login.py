"""The folder of the agent's login, which other sandboxes' Guards may share. `protocol/login.py` describes it."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from airlock import login_file
from airlock.library.policy import Reason
from airlock.protocol.login import CONFIRMED, VARIABLE, Login, pending

from ..issued import Issued
from ..refusal import Refusal

_POLL_SECONDS = 0.05


class LoginFolder:
    def __init__(self, sandbox: str) -> None:
        self._folder = Path(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None
        self._pending = pending(sandbox)
        self._files = [self._folder / name for name in (self._pending, CONFIRMED)] if self._folder else []
        self._contents: list[bytes | None] = []
        self._logins: list[Login | None] = []  # what those hold. A damaged one is none: `airlock status` tells of it.

    def load(self, issued: Issued, credential: str) -> None:
        """Before each request, since another Guard may have refreshed it. This sandbox's pending login comes first."""
        if (contents := list(map(login_file.content, self._files)) if credential else []) != self._contents:
            self._contents, self._logins = contents, [login_file.parse(each) if each else None for each in contents]
        if (login := self._current(*self._logins) if contents else None) != issued.login:
            issued.use(credential, login)

    def _current(self, own: Login | None, confirmed: Login | None) -> Login | None:
        if own and own.until > time.time():
            return own
        return replace(confirmed, until=0) if confirmed and confirmed.until else confirmed

    async def store(self, login: Login) -> None:
        assert self._folder
        try:
            await asyncio.to_thread(
                login_file.write, self._folder / (self._pending if login.until else CONFIRMED), login
            )
        except OSError as error:
            raise Refusal(Reason.INTERNAL_ERROR, detail=f"The login cannot be stored: {error.strerror}.") from None

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Waits for its turn. The kernel lets go for a Guard that dies."""
        assert self._folder
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            while not login_file.try_lock(folder):
                await asyncio.sleep(_POLL_SECONDS)
            yield
        finally:
            os.close(folder)
