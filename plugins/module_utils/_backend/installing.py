"""The lock that lets one play at a time install on a host."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = "/run/airlock-install.lock"


@contextmanager
def installing() -> Iterator[None]:
    """Only root can open the file, so no other user can hold up an upgrade."""
    with os.fdopen(os.open(_LOCK, os.O_CREAT | os.O_RDWR, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
