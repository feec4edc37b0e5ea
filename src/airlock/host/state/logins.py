"""The host's side of a login's folder. `protocol/login.py` says what is in it.

Only root can enter the parent. systemd binds the folder itself into each Guard that shares it, and since those run as
different users, all can write there. So root trusts nothing in it, and waits only so long for its lock. The folder's
name has the user and the agent, so that neither another user nor another provider ever meets its tokens.

`airlock run` asks whether there is a login, so this module loads none of the policy code.
"""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from airlock import login_file
from airlock.host import files, layout
from airlock.host.layout import SandboxPaths
from airlock.host.owner import Owner
from airlock.library.backend import Failure, call
from airlock.protocol.login import CONFIRMED, Login, pending

TEMPLATE, SANDBOX = "template", "sandbox"
WINDOW_SECONDS = 900  # as long as a device code lasts
_LOCK_SECONDS = 120
_NAME = re.compile(r"(\w+)\.([^.]+)\.(\d+)\.(\w+)\.([^.]+)")


@dataclass(frozen=True)
class Folder:
    kind: str  # TEMPLATE: for all of the user's sandboxes from it. SANDBOX: for that one of the inventory's
    name: str
    uid: int
    user: str  # a digest of the name, since a new account may get the id of one that was deleted
    agent: str

    @classmethod
    def of(cls, kind: str, name: str, owner: Owner, agent: str) -> Self:
        return cls(kind, name, owner.uid, hashlib.sha256(os.fsencode(owner.name)).hexdigest()[:12], agent)

    @property
    def path(self) -> Path:
        return layout.logins() / f"{self.kind}.{self.name}.{self.uid}.{self.user}.{self.agent}"

    def make(self) -> Path:
        layout.logins().mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(exist_ok=True)
        self.path.chmod(0o777)
        for folder in (layout.logins(), layout.STATE):
            files.flush(folder)
        return self.path

    def read(self) -> Login | None:
        """ValueError if it is damaged."""
        return login_file.read(self.path / CONFIRMED)

    def is_logged_in(self) -> bool:
        with suppress(ValueError):
            return bool((login := self.read()) and login.tokens and not login.ended)
        return False

    def open_window(self, sandbox: str) -> None:
        with self._locked():
            self._write(pending(sandbox), Login(until=time.time() + WINDOW_SECONDS))

    def has_window(self, sandbox: str) -> bool:
        return os.path.lexists(self.path / pending(sandbox))

    def close_window(self, sandbox: str) -> Login | None:
        """Takes out what the sandbox's Guard has stored, so that what its user is shown can no longer change."""
        path = self.path / pending(sandbox)
        with self._locked():
            try:
                return login_file.read(path)
            except ValueError:
                return None
            finally:
                _delete(path)

    def keep(self, login: Login) -> None:
        """The tokens that it replaces may still be valid, so Guard goes on redacting them."""
        with self._locked():
            former: tuple[str, ...] = ()
            with suppress(ValueError):
                former = tuple(old.tokens.values()) if (old := self.read()) else ()
            self._write(CONFIRMED, replace(login, former=(*former, *login.former), until=0))

    def forget(self) -> None:
        """The folder stays, since running Guards have it."""
        with self._locked():
            for path in self.path.iterdir():
                _delete(path)

    def drop_strays(self) -> None:
        """The windows of sandboxes that are gone."""
        windows = set(self.path.glob(pending("*")))
        for path in windows - {self.path / pending(paths.name) for paths in layout.sandboxes()}:
            with suppress(OSError):
                path.unlink()

    def remove(self) -> None:
        """It waits for no lock. A Guard that still has the folder is shut out first.

        One that goes on writing further down must not fail a play, so what is left waits for the next sweep.
        """
        with suppress(FileNotFoundError, Failure):
            self.path.chmod(0o700)
            _delete(self.path)
            files.flush(layout.logins())

    def _write(self, name: str, login: Login) -> None:
        for path in self.path.iterdir():
            if not path.is_symlink() and path.is_dir():  # none belongs here, and one could stand in the way
                _delete(path)
        login_file.write(self.path / name, login)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """A Guard holds it while it renews the tokens."""
        folder, deadline = os.open(self.make(), os.O_RDONLY), time.monotonic() + _LOCK_SECONDS
        try:
            while not login_file.try_lock(folder):
                if time.monotonic() > deadline:
                    raise Failure("a Guard keeps this login locked; stop the sandboxes that use it, and try again")
                time.sleep(0.05)
            yield
            os.fsync(folder)
        finally:
            os.close(folder)


def folders() -> list[Folder]:
    found = (_NAME.fullmatch(path.name) for path in sorted(layout.logins().glob("*")))
    return [Folder(each[1], each[2], int(each[3]), each[4], each[5]) for each in found if each]


def is_abandoned(folder: Folder, paths: SandboxPaths) -> bool:
    """Whether the sandbox has a window for which no `airlock login` waits, since that was killed."""
    if folder.has_window(paths.name):
        with suppress(BlockingIOError), only_login(paths):
            return True
    return False


def only_login(paths: SandboxPaths) -> AbstractContextManager[object]:
    """Held for as long as a window is wanted. BlockingIOError if another holds it."""
    return files.locked(paths.login_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _delete(path: Path) -> None:
    """Whatever a Guard has made of it. Neither call follows a link, and `rm` takes a tree of any depth."""
    try:
        path.unlink(missing_ok=True)
    except IsADirectoryError:
        call("rm", "-rf", "--", str(path))
