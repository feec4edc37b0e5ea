"""The guest's only link, and the ports on which Guard waits at its far end."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import ClassVar

GATE = "gate"  # the link's name inside the airlock
GUEST_MAC = "02:a1:00:00:00:02"  # sandboxes share no link, so all can have the same
GATE_MAC = "02:a1:00:00:00:01"

DNS_PORT = 53
TUNNEL_PORT = 15001  # where the ruleset sends every TCP connection
PROXY_PORT = 3128  # the explicit HTTP proxy, on the gate's address
LEASE_PORT = 9
LEASE_MARK = 0xA1  # only CAP_NET_ADMIN can mark a packet, and Guard has none
REVOKE_MARK = 0xA2


@dataclass(frozen=True)
class Link:
    cidr: str = "198.18.0.0/30"
    ipv6: bool = False

    cidr6: ClassVar[str] = "fd61:6972:6c6b::/64"
    gate6: ClassVar[str] = "fd61:6972:6c6b::1"

    @property
    def gate(self) -> str:
        return str(IPv4Network(self.cidr)[1])

    @property
    def guest(self) -> str:
        return str(IPv4Network(self.cidr)[2])

    @property
    def prefix(self) -> int:
        return IPv4Network(self.cidr).prefixlen
