"""The kernel's calls for working in a network namespace: entering it, and its sysctls."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from airlock.host.layout import SandboxPaths

_CLONE_NEWNET = 0x40000000


def has_ipv6() -> bool:
    return Path("/proc/sys/net/ipv6").exists()


def tune(settings: Mapping[str, int]) -> None:
    """Set sysctls of the namespace that this thread is in."""
    for name, value in settings.items():
        Path("/proc/sys/net", name).write_text(str(value))


@contextmanager
def entered(paths: SandboxPaths) -> Iterator[None]:
    """Sockets and processes that this thread makes meanwhile belong to the airlock."""
    # A unit with mounts of its own may not see a namespace that was made after it started. systemd does.
    path = paths.namespace if os.path.ismount(paths.namespace) else Path(f"/proc/1/root{paths.namespace}")
    with Path("/proc/thread-self/ns/net").open() as home, path.open() as airlock:
        _join(airlock.fileno())
        try:
            yield
        finally:
            _join(home.fileno())


def _join(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
