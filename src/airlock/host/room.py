"""How much of the host's disk a guest's bytes may take outside its pool."""

import shutil
from pathlib import Path

_LEFT = 4 << 30  # more than the pool leaves free, so that the other guests can still write


def for_transfer(path: Path) -> int:
    """One transfer leaves 4GiB free, or half of what is free now."""
    free = shutil.disk_usage(path).free
    return free - min(free // 2, _LEFT)
