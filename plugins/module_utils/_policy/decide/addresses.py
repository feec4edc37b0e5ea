"""Whether an address is public, private or blocked."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_network

from ..schema.boundary import Boundary, HostNetwork
from ..schema.link import Link

Address = IPv4Address | IPv6Address

# No setting makes these public.
_NEVER = {
    "unspecified": ("0.0.0.0/8", "::/128"),
    "loopback": ("127.0.0.0/8", "::1/128"),
    "link-local": ("169.254.0.0/16", "fe80::/10"),
    "cloud metadata": (
        *("169.254.169.254/32", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"),
        *("fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128"),
    ),
    "multicast": ("224.0.0.0/4", "ff00::/8"),
    "broadcast": ("255.255.255.255/32",),
}
_RESERVED = {
    "documentation": ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"),
    "reserved": (
        *("192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/23"),
        *("::/3", "4000::/2", "8000::/2", "c000::/3", "e000::/4", "f000::/5", "f800::/6", "fe00::/8"),
    ),
}
_PRIVATE = {"private": ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")}

# Mapped addresses and NAT64 stand for the IPv4 address in their last 32 bits. Other such forms lie in ::/3.
IPV4_MAPPED = tuple(map(IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96")))
_ISATAP = (0x00005EFE, 0x02005EFE)


class AddressClass(enum.IntEnum):
    PUBLIC = 0
    PRIVATE = 1
    BLOCKED = 2


class Ranges:
    """Labelled CIDRs. A look-up costs one step for each prefix length in use."""

    def __init__(self, labelled: Mapping[str, Iterable[str]]) -> None:
        self.cidrs: list[str] = []
        self._words: dict[tuple[int, int, int], str] = {}
        for label, cidrs in labelled.items():
            for network in (ip_network(cidr, strict=False) for cidr in cidrs):
                self.cidrs.append(str(network))
                spare = network.max_prefixlen - network.prefixlen
                self._words[network.version, spare, int(network[0]) >> spare] = f"{network} ({label})"
        self._shapes = sorted({key[:2] for key in self._words})

    def find(self, address: Address) -> str:
        """The narrowest range that holds it, in words; or nothing."""
        for version, spare in self._shapes:
            if version == address.version and (words := self._words.get((version, spare, int(address) >> spare))):
                return words
        return ""


class AddressMap:
    def __init__(self, boundary: Boundary, network: HostNetwork) -> None:
        self.never = Ranges(
            {
                "an address of this host": network.addresses,
                "Airlock's synthetic range": (boundary.link_cidr, boundary.names_cidr, Link().cidr6),
                "blocked_cidrs": boundary.blocked_cidrs,
                **_NEVER,
            }
        )
        self.public, self.reserved = Ranges({"public_cidrs": boundary.public_cidrs}), Ranges(_RESERVED)
        self._layers = (  # the first that holds an address decides
            (self.never, AddressClass.BLOCKED),
            (self.public, AddressClass.PUBLIC),
            (self.reserved, AddressClass.BLOCKED),
            (Ranges({"on this host's link": network.on_link, **_PRIVATE}), AddressClass.PRIVATE),
        )

    def classify(self, address: Address) -> tuple[AddressClass, str]:
        """With the range that decides, in words. One that embeds an IPv4 address is no better than that."""
        found = ((kind, words) for ranges, kind in self._layers if (words := ranges.find(address)))
        own = next(found, (AddressClass.PUBLIC, ""))
        if (inner := _embedded(address)) is None:
            return own
        kind, words = self.classify(inner)
        only_inner = any(address in network for network in IPV4_MAPPED) and not self.never.find(address)
        return (kind, f"{words}, as the {inner} that it embeds") if only_inner or kind > own[0] else own


def _embedded(address: Address) -> IPv4Address | None:
    if isinstance(address, IPv4Address):
        return None
    if address.sixtofour:
        return address.sixtofour
    if any(address in network for network in IPV4_MAPPED) or int(address) >> 32 & 0xFFFFFFFF in _ISATAP:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return None
