"""The gate as a network interface: whether it is there and up, and what it advertises."""

import fcntl
import socket
import struct

from airlock.host.layout import SandboxPaths
from airlock.host.network import advertisement, netns
from airlock.library.policy import GATE, Link

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")


class Interface:
    def __init__(self, paths: SandboxPaths) -> None:
        self._paths = paths
        with netns.entered(paths):
            self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def close(self) -> None:
        self._socket.close()

    def has_link(self) -> bool:
        try:
            self._flags()
        except OSError:
            return False
        return True

    def is_up(self) -> bool:
        """OSError when the link is gone."""
        return bool(self._flags() & _IFF_UP)

    def set_up(self, up: bool) -> None:
        flags = self._flags() & ~_IFF_UP | (_IFF_UP if up else 0)
        fcntl.ioctl(self._socket, _SIOCSIFFLAGS, _IFREQ.pack(GATE.encode(), flags))

    def advertise(self, addresses: Link) -> None:
        advertisement.send(self._paths, addresses)

    def _flags(self) -> int:
        return int(_IFREQ.unpack(fcntl.ioctl(self._socket, _SIOCGIFFLAGS, _IFREQ.pack(GATE.encode(), 0)))[1])
