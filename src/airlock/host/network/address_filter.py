"""Where the kernel lets Guard's packets go: a second line behind Guard's own check, for a Guard that is compromised.

Whatever is for the host itself leaves by the loopback device, under any address: one that the host gained a moment ago,
0.0.0.0, or an IPv4 address in a mapped one. One rule drops all that. The exceptions before it each name an address, a
protocol and a port. The guest's link needs none, since systemd makes those sockets outside Guard's cgroup.
"""

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network
from pathlib import Path

from airlock.host.network.bpf_program import Rule
from airlock.library.compiler import IPV4_MAPPED, AddressMap
from airlock.library.policy import Decider, HostNetwork, Revision

RESOLV_CONF = Path("/etc/resolv.conf")
_TCP, _UDP, _DNS = socket.IPPROTO_TCP, socket.IPPROTO_UDP, 53


def rules(revision: Revision, host_network: HostNetwork) -> list[Rule]:
    """The first that matches a packet decides, and one that matches none passes."""
    ranges = AddressMap(revision.boundary, host_network)
    return [
        *(Rule(True, ip_network(_on_the_wire(address)), *to) for address, *to in _needed(revision, host_network)),
        Rule(False),
        *(Rule(False, ip_network(cidr)) for cidr in (*ranges.never.cidrs, *_broadcasts(host_network))),
        *(Rule(True, ip_network(cidr)) for cidr in (*ranges.public.cidrs, *map(str, IPV4_MAPPED))),
        *(Rule(False, ip_network(cidr)) for cidr in ranges.reserved.cidrs),
    ]


def host_facts(host_network: HostNetwork) -> str:
    """What the rules take from the host. When this changes, they are made again."""
    own = (address for address in host_network.addresses if not ip_address(address).is_link_local)
    return " ".join(("resolvers", *_resolvers(), "addresses", *own, *_broadcasts(host_network)))


def _needed(revision: Revision, host_network: HostNetwork) -> Iterator[tuple[str, int, int]]:
    """The resolvers, the host services that this policy allows, and the company proxy."""
    for address in (*_resolvers(), *revision.dns_servers):
        yield from ((address, _UDP, _DNS), (address, _TCP, _DNS))
    for name, service in revision.boundary.host_services.items():
        sides = (Decider(revision, host_network, outside=outside) for outside in (False, True))
        if any(side.connect(name, service.port).allowed for side in sides):
            yield service.address, _TCP, service.port
    if proxy := revision.boundary.upstream_proxy:
        with suppress(OSError):
            found = {str(entry[4][0]) for entry in socket.getaddrinfo(proxy.host, proxy.port)}
            yield from ((address, _TCP, proxy.port) for address in sorted(found))


def _resolvers() -> list[str]:
    """As the C library reads them: it skips what is no address, and with none it asks the loopback."""
    found = []
    with suppress(OSError):
        for word in re.findall(r"(?m)^nameserver[ \t]+([0-9a-fA-F:.]+)", RESOLV_CONF.read_text("latin-1")):
            with suppress(OSError):
                found.append(str(socket.getaddrinfo(word.encode(), None, flags=socket.AI_NUMERICHOST)[0][4][0]))
    return found or ["127.0.0.1"]


def _on_the_wire(text: str) -> str:
    """The address that the kernel puts in a packet for this one."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(address), str(address))


def _broadcasts(host_network: HostNetwork) -> list[str]:
    """The host gets a copy of what is sent to these, and not by the loopback device."""
    links = map(ip_network, host_network.on_link)
    return [str(link.broadcast_address) for link in links if link.version == 4 and link.prefixlen < 31]
