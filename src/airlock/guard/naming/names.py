"""Synthetic addresses. A name keeps its address for the sandbox's life, and no address ever goes to a second name."""

from __future__ import annotations

import os
from ipaddress import IPv4Network
from pathlib import Path

# Places in the range. Names that find no room share one, and are then told apart by what their clients say.
INTERNAL_PLACE, SHARED_PLACE, _FIRST_PLACE = 1, 2, 3
MAX_UNLISTED = 16_384

_HEADER = b"airlock-names 1\n"


class Names:
    """The file has a name a line, only ever appended; the line's number is the name's place in the range."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        stored = path.read_bytes()
        stored = stored[: stored.rfind(b"\n") + 1]  # a line that a crash cut short was never given out
        if not stored:
            os.pwrite(self._fd, stored := _HEADER, 0)
        if not stored.startswith(_HEADER):
            raise ValueError(f"{path} has a format that this version does not know; upgrade Airlock")
        os.ftruncate(self._fd, len(stored))
        self._size = len(stored)
        self._names = stored[len(_HEADER) :].decode("ascii").splitlines()
        self._places = {name: place for place, name in enumerate(self._names, _FIRST_PLACE)}

    def __len__(self) -> int:
        return len(self._names)

    def place(self, name: str, network: IPv4Network, listed: bool) -> int:
        """Names under a wildcard may fill only half of the range, so they lock out none that the policy lists."""
        room = network.num_addresses - 1
        place = self._places.get(name, _FIRST_PLACE + len(self._names))
        if name not in self._places and not (
            place < (room if listed else min(room // 2, MAX_UNLISTED)) and self._add(name)
        ):
            return SHARED_PLACE
        return place if place < room else SHARED_PLACE

    def name(self, place: int) -> str | None:
        index = place - _FIRST_PLACE
        return self._names[index] if 0 <= index < len(self._names) else None

    def sync(self) -> None:
        os.fdatasync(self._fd)

    def _add(self, name: str) -> bool:
        line = name.encode("ascii") + b"\n"
        try:
            if os.pwrite(self._fd, line, self._size) < len(line):
                return False
        except OSError:
            return False
        self._size += len(line)
        self._places[name] = _FIRST_PLACE + len(self._names)
        self._names.append(name)
        return True
