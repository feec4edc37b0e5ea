"""Synthetic addresses. A name keeps its address for the sandbox's life, and no address ever goes to a second name."""

import contextlib
import os
from ipaddress import IPv4Address, IPv4Network, ip_address
from pathlib import Path

from airlock.library.policy import Reason, hosts
from airlock.protocol.guard_state import NAMES_HEADER, names_fault

from ..refusal import Refusal
from .state_file import StateFile

# Slots in the range. Names that find no room share one, and are then told apart by what their clients say.
_INTERNAL_SLOT, SHARED_SLOT, _FIRST_SLOT = 1, 2, 3
MAX_UNLISTED = 16_384


class Names:
    """The file has a name a line, only ever appended; the line's number is the name's slot in the range."""

    def __init__(self, path: Path) -> None:
        self._file = StateFile(path, names_fault)
        self._fd, stored = self._file.fd, self._file.content
        stored = stored[: stored.rfind(b"\n") + 1]  # a line that a crash cut short was never given out
        os.ftruncate(self._fd, len(stored))
        self._size = len(stored)
        self._names = stored[len(NAMES_HEADER) :].decode("ascii").splitlines()
        self._slots = {hosts.INTERNAL: _INTERNAL_SLOT}
        self._slots |= {name: slot for slot, name in enumerate(self._names, _FIRST_SLOT)}

    def __len__(self) -> int:
        return len(self._names)

    def address(self, name: str, network: IPv4Network, listed: bool) -> IPv4Address:
        """Names under a wildcard may fill only half of the range, so they lock out none that the policy lists."""
        room = network.num_addresses - 1
        if name not in self._slots and _FIRST_SLOT + len(self) < (room if listed else min(room // 2, MAX_UNLISTED)):
            self._add(name)
        slot = self._slots.get(name, SHARED_SLOT)
        return network[slot if slot < room else SHARED_SLOT]

    def host_at(self, address: str, network: IPv4Network) -> str:
        """What a connection to `address` was aimed at: a name, the address itself, or "" if names share it."""
        if (aimed := ip_address(address)) not in network:
            return address
        slot = int(aimed) - int(network.network_address)
        if slot in (_INTERNAL_SLOT, SHARED_SLOT):
            return hosts.INTERNAL if slot == _INTERNAL_SLOT else ""
        if not 0 <= slot - _FIRST_SLOT < len(self):
            raise Refusal(Reason.UNKNOWN_ADDRESS)
        return self._names[slot - _FIRST_SLOT]

    def verify(self) -> None:
        self._file.verify_or_empty(self._size)

    def sync(self) -> None:
        os.fdatasync(self._fd)

    def _add(self, name: str) -> None:
        """A name that cannot be stored gets no slot."""
        line = name.encode("ascii") + b"\n"
        with contextlib.suppress(OSError):
            if os.pwrite(self._fd, line, self._size) == len(line):
                self._size += len(line)
                self._slots[name] = _FIRST_SLOT + len(self)
                self._names.append(name)
