"""Synthetic addresses. Each leads to one name for the sandbox's life, also after `names_cidr` has changed."""

import contextlib
import os
from ipaddress import IPv4Address, IPv4Network, ip_address
from pathlib import Path

from airlock.library.policy import Boundary, Reason, hosts
from airlock.protocol.guard_state import FORMER_RANGE, SHARED, names_fault, names_line, read_names

from ..refusal import Refusal
from .state_file import StateFile

MAX_UNLISTED = 16_384


class Names:
    def __init__(self, path: Path) -> None:
        self._file = StateFile(path, names_fault)
        self._size = self._file.content.rfind(b"\n") + 1  # a line that a crash cut short was never given out
        os.ftruncate(self._file.fd, self._size)
        self._hosts, self._unnumbered = read_names(self._file.content)
        self._network, self._slot = IPv4Network("0.0.0.0/32"), 1  # no address before `_slot` is free
        self._addresses: dict[str, IPv4Address] = {}  # the answer for each name

    def __len__(self) -> int:
        return len(self._hosts)

    def use(self, network: IPv4Network) -> None:
        """Answer look-ups from this range. A name that finds no room in it keeps the address that it has."""
        if self._unnumbered and str(network) == Boundary.names_cidr:
            self.use(FORMER_RANGE)
        self._network, self._slot = network, 1
        self._addresses = {self._hosts[each]: each for each in sorted(self._hosts, key=network.__contains__)}
        for name in (hosts.INTERNAL, SHARED, *self._unnumbered):
            self._give(name, network.num_addresses - 1)
        self._unnumbered = []

    def address(self, name: str, listed: bool) -> IPv4Address:
        """Names under a wildcard may fill only half of the range, so they lock out none that the policy lists."""
        room = self._network.num_addresses - 1
        with contextlib.suppress(OSError):  # an address that cannot be stored is not given
            self._give(name, room if listed else min(room // 2, MAX_UNLISTED))
        return self._addresses.get(name) or self._addresses[SHARED]

    def is_synthetic(self, address: IPv4Address) -> bool:
        return address in self._hosts or address in self._network

    def host_at(self, address: str) -> str:
        """What a connection to `address` was aimed at: a name, the address itself, or SHARED."""
        if (aimed := ip_address(address)) in self._network and aimed not in self._hosts:
            raise Refusal(Reason.UNKNOWN_ADDRESS)
        return self._hosts.get(aimed, address) if isinstance(aimed, IPv4Address) else address

    def verify(self) -> None:
        self._file.verify_or_empty(self._size)

    def sync(self) -> None:
        os.fdatasync(self._file.fd)

    def _give(self, name: str, room: int) -> None:
        while self._slot < room and self._network[self._slot] in self._hosts:
            self._slot += 1
        if self._slot < room and not (name in self._addresses and self._addresses[name] in self._network):
            address = self._network[self._slot]
            self._size += self._file.write(names_line(address, name), self._size)
            self._hosts[address], self._addresses[name] = name, address
