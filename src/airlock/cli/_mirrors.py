"""Finding the mirrors that a name stands for. Root becomes their owner first, so it has no other rights in them."""

import os
import pwd
import re
import subprocess

from airlock.host import files, layout
from airlock.host.owner import Owner
from airlock.host.state.store import Store
from airlock.host.unprivileged import become
from airlock.host.workspace.mirror import Mirror
from airlock.library.backend import Failure


def choose(name: str) -> list[Mirror]:
    """The oldest first, and the living guest's last. A name is a sandbox's, or one that `airlock kept` shows."""
    if re.fullmatch(r"[A-Za-z0-9-]+(\.[0-9-]+)?", name):
        if os.geteuid() == 0 and (owner := _owner(name)):
            become(owner)
        if found := [mirror for mirror in (*Mirror.kept(name), Mirror.named(name)) if mirror.exists()]:
            return found
    raise Failure(
        f"you have no private copy or kept work {name!r}; see `airlock status` and `airlock kept`."
        " A sandbox gets its copy when it first starts with a workspace that is not live"
    )


def current(name: str, with_history: bool) -> Mirror:
    """The newest, brought up to date."""
    mirror = choose(name)[-1]
    refresh(mirror, with_history)
    return mirror


def refresh(mirror: Mirror, with_history: bool) -> None:
    if not mirror.is_kept:
        command = [layout.COMMAND, "refresh", *(["--history"] if with_history else []), mirror.name]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Failure(re.sub(r"(?m)^airlock: ", "", done.stderr))


def _owner(name: str) -> Owner | None:
    if (record := files.unless_damaged(Store(layout.SandboxPaths(name)).find_record)) and record.guest.copy:
        return record.guest.copy.owner
    found = (mirror for pattern in (name, f"{name}.*") for mirror in layout.workspaces("").glob(f"*/{pattern}"))
    users = sorted({pwd.getpwuid(int(mirror.parent.name)).pw_name for mirror in found})
    if len(users) > 1:
        raise Failure(f"{' and '.join(users)} each have kept work of {name}; run this as one of them")
    return Owner.named(users[0]) if users and users != ["root"] else None
