"""Reads and writes a file of `protocol/login.py`, for root and for Guard.

Every Guard that shares the folder can write there, so a reader follows no link, waits for no pipe, and checks
each field.
"""

import contextlib
import fcntl
import json
import os
import stat
from pathlib import Path

from airlock.library import codec
from airlock.protocol.login import FORMAT, Login

MAX_SIZE = 1 << 20


def read(path: Path) -> Login | None:
    """None if there is no such file. ValueError, which quotes nothing, if it is no login of this format."""
    if (found := content(path)) is None:
        return None
    if login := parse(found):
        return login
    raise ValueError(f"{path.name} is damaged, or from a newer Airlock")


def content(path: Path) -> bytes | None:
    """None if there is no such file, and nothing if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            found = os.fstat(descriptor)
            return os.read(descriptor, min(found.st_size, MAX_SIZE)) if stat.S_ISREG(found.st_mode) else b""
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return None
    except OSError:
        return b""


def parse(content: bytes) -> Login | None:
    """None if it is no login of this format."""
    with contextlib.suppress(ValueError, RecursionError):
        login = codec.decode(Login, json.loads(content))
        tokens = "".join([*login.tokens, *login.tokens.values(), *login.former])
        fit_a_header = tokens.isascii() and tokens.isprintable()
        if login.format == FORMAT and fit_a_header and isinstance(json.loads(login.answer), dict):
            return login
    return None


def try_lock(folder: int) -> bool:
    """Takes the lock of that open folder, if it is free. Closing the descriptor lets go."""
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def write(path: Path, login: Login) -> None:
    """Returns once it is on disk. The caller holds the lock. Only the folder's parent keeps other users out."""
    draft = path.with_name(".draft")
    draft.unlink(missing_ok=True)
    with draft.open("x") as file:
        os.fchmod(file.fileno(), 0o644)
        json.dump(codec.encode(login), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
        os.fsync(folder)
