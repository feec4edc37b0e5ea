"""The kernel's side of one airlock: its lease, its ruleset and its link. Only loading a ruleset forks."""

import socket
import struct
from contextlib import suppress

from airlock.host.layout import SandboxPaths
from airlock.host.network import netns
from airlock.host.network.interface import Interface
from airlock.library.backend import Failure, call
from airlock.library.policy import link

_NETLINK_NETFILTER = 12
_GET_GENERATION = struct.pack("=IHHII4x", 20, 0x0A10, 1, 0, 0)  # NFT_MSG_GETGEN

# Closed connections would otherwise let a flood fill the table that the whole host shares.
_SHORT_MEMORY = {"netfilter/nf_conntrack_tcp_timeout_time_wait": 5, "netfilter/nf_conntrack_udp_timeout": 10}


class Gate(Interface):
    def __init__(self, paths: SandboxPaths) -> None:
        super().__init__(paths)
        with netns.entered(paths):
            self._netfilter = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)

    def close(self) -> None:
        super().close()
        self._netfilter.close()

    def renew(self) -> None:
        self._signal(link.LEASE_MARK)

    def revoke(self) -> None:
        with suppress(PermissionError):  # a ruleset that drops this was tampered with, and its link goes down
            self._signal(link.REVOKE_MARK)

    def generation(self) -> int:
        """Grows by one with every edit of the namespace's nftables, and not with renewals."""
        self._netfilter.send(_GET_GENERATION)
        return int.from_bytes(self._netfilter.recv(256)[24:28])

    def load(self, ruleset: str) -> int:
        """The generation of this ruleset, for which nobody else's edit can be mistaken."""
        expected = self.generation() + 1
        with netns.entered(self._paths):
            call("nft", "--file", "-", stdin=ruleset, timeout=30)
            netns.tune(_SHORT_MEMORY)
        if self.generation() != expected:
            raise Failure("something else edits the airlock's ruleset")
        return expected

    def seal(self) -> None:
        """Cut the guest off whatever the ruleset says."""
        with suppress(OSError):  # a link that is gone carries nothing either
            self.set_up(False)
        self.revoke()

    def _signal(self, mark: int) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, mark)
        self._socket.sendto(b"", ("127.0.0.1", link.LEASE_PORT))
