"""The host's side of Guard's two files. Guard owns their folder, so root follows no link there and waits on no FIFO."""

import os
import stat
from datetime import UTC, datetime
from ipaddress import IPv4Address
from pathlib import Path

from airlock.host import files
from airlock.host.files import Damaged
from airlock.host.layout import SandboxPaths
from airlock.protocol import guard_state
from airlock.protocol.guard_state import Totals

_LONGEST = 64 * 1024 * 1024


def check(path: Path) -> bytes:
    """Its content. Raises Damaged."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            raise Damaged(path, "it is no file")
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            content = file.read(_LONGEST) or b""
    except FileNotFoundError:
        raise Damaged(path, "it is missing") from None
    except OSError as error:
        if error.errno in files.CORRUPT:
            raise Damaged(path, "it is unreadable") from None
        raise
    if fault := guard_state.FAULTS[path.name](content):
        raise Damaged(path, fault)
    return content


def read_spent(paths: SandboxPaths) -> Totals:
    return guard_state.spent_totals(check(paths.spent), datetime.now(UTC).date())


def write_spent(paths: SandboxPaths, totals: Totals) -> None:
    """A running Guard notices, and starts again on the new file."""
    _write(paths.spent, guard_state.spent_file(totals, datetime.now(UTC).date()))


def read_names(paths: SandboxPaths) -> tuple[dict[IPv4Address, str], list[str]]:
    return guard_state.read_names(check(paths.names))


def clear_names(paths: SandboxPaths) -> None:
    """Only while the guest is off, so that it holds no address."""
    _write(paths.names, guard_state.NAMES_HEADER)


def _write(path: Path, content: bytes) -> None:
    """systemd wants its own folder private, and hands a new one of Guard's to Guard's user."""
    for folder, mode in ((path.parents[2], 0o700), (path.parents[1], 0o755), (path.parent, 0o700)):
        folder.mkdir(mode=mode, exist_ok=True)
        files.flush(folder.parent)
    owner = path.parent.stat()
    files.write(path, content, owner=(owner.st_uid, owner.st_gid))
