"""Whose sandbox it is: whose home `~` means, and who owns the files that the guest writes."""

from __future__ import annotations

import pwd
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airlock.host import files, layout
from airlock.library.backend import Failure

STAND_IN = "airlock-workspace"  # owns root's workspaces, since host root is never mapped into a guest
SUDOERS = Path("/etc/sudoers.d/airlock")


@dataclass(frozen=True)
class Owner:
    name: str
    home: str
    uid: int
    gid: int

    @classmethod
    def named(cls, name: str) -> Owner:
        user = _account(name)
        holder = _account(STAND_IN) if user.pw_uid == 0 else user
        gid = holder.pw_gid or _account(STAND_IN).pw_gid
        return cls(name, user.pw_dir, holder.pw_uid, gid)

    @classmethod
    def with_uid(cls, uid: int) -> Owner:
        try:
            return cls.named("root" if is_stand_in(uid) else pwd.getpwuid(uid).pw_name)
        except KeyError:
            raise Failure(f"this host has no user with the id {uid}; create the account again") from None

    @property
    def own_ids(self) -> tuple[int, int]:
        """Those of the account itself, and not of root's stand-in."""
        return (0, 0) if self.name == "root" else (self.uid, self.gid)


def is_stand_in(uid: int) -> bool:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name == STAND_IN
    return False


def _account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise Failure(f"this host has no user {name!r}; create the account or name another owner") from None


def update_sudoers(users: Callable[[], Iterable[str]], variables: Iterable[str]) -> None:
    """Let exactly these users run the owners' entry point, which confines each to their own sandboxes.

    The `variables` reach it from their environment, which sudo does not log and no other user can read.
    """
    with files.locked(layout.RUN / ".sudoers.lock"):  # asked under it, or a slower play would write an older list
        lines = [
            "# Written by Airlock. A line that starts with #NUMBER names a user id, and %#NUMBER a group id.",
            f'Defaults!{layout.OWNER_COMMAND} env_keep += "{" ".join(sorted(variables))}"',
            *(f"{user} ALL=(root) NOPASSWD: {layout.OWNER_COMMAND}" for user in sorted(set(users()))),
        ]
        files.update(SUDOERS, "\n".join([*lines, ""]), 0o440)
