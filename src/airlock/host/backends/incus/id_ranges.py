"""Keeps two containers from getting the same range of user ids.

Incus finds a free range, and stores it only later. So each request that makes it choose one is made under one lock: a
copy, a change of the settings below, and the start of a container that has `raw.idmap`. A container is created with no
range of its own and then given one, so that nobody waits for its image's download. No other lock is taken under this.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from airlock.host import files, layout

SETTINGS = ("raw.idmap", "security.idmap.isolated")


def choosing() -> AbstractContextManager[object]:
    return files.locked(layout.RUN / ".id-ranges.lock")


def changing(old: Mapping[str, str], new: Mapping[str, str]) -> AbstractContextManager[object]:
    """Between two of an instance's `config`."""
    return choosing() if any(old.get(key) != new.get(key) for key in SETTINGS) else nullcontext()


def starting(config: Mapping[str, str]) -> AbstractContextManager[object]:
    """Incus chooses again if the map has an id outside its own range, as the owner's is."""
    return choosing() if all(key in config for key in SETTINGS) else nullcontext()
