"""The kernel charges every container's inotify use to the host's root, and a guest's systemd takes ten instances.

So Debian's limit ends a host at a hundred guests, and a few dev servers use up the watches. The settings under `user.`
are those under `fs.inotify.`, in a form that a host which is itself a container can set too.
"""

from __future__ import annotations

import os
from pathlib import Path

ENOUGH = 1 << 20
AT_BOOT = Path("/etc/sysctl.d/60-airlock.conf")
_SETTINGS = Path("/proc/sys/user")


def are_raised() -> bool:
    limits = _ours()
    if not limits:
        return True
    return min(limits.values()) == ENOUGH and AT_BOOT.exists() and AT_BOOT.read_bytes() == _lines(limits).encode()


def raise_limits() -> None:
    limits = _ours()
    AT_BOOT.parent.mkdir(exist_ok=True)
    AT_BOOT.write_text(_lines(limits))
    for setting in limits:
        setting.write_text(str(ENOUGH))


def _ours() -> dict[Path, int]:
    """One that somebody has set higher stays so."""
    found = {setting: int(setting.read_text()) for setting in sorted(_SETTINGS.glob("max_inotify_*"))}
    return {setting: limit for setting, limit in found.items() if limit <= ENOUGH and os.access(setting, os.W_OK)}


def _lines(limits: dict[Path, int]) -> str:
    return "".join(f"user.{setting.name} = {ENOUGH}\n" for setting in limits)
