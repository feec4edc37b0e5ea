"""The addresses that systemd keeps Guard from: a second line behind Guard's own check, for a Guard that is compromised.

It knows no ports, and does not look at an IPv4 address that is embedded in an IPv6 one.
"""

from collections.abc import Iterable

from airlock.library.compiler import IPV4_MAPPED, AddressMap
from airlock.library.policy import HostNetwork, Revision


def address_filter(revision: Revision, host_network: HostNetwork, needed: Iterable[str]) -> tuple[str, str]:
    """The values of IPAddressAllow and IPAddressDeny. Allow wins, and what is in neither passes.

    `needed` are the addresses that only the host can find out: its resolvers, and the upstream proxy's.
    """
    from netaddr import IPSet  # only here, since the watchdog and most commands load this module and never call it

    boundary, ranges = revision.boundary, AddressMap(revision.boundary, host_network)
    services = (service.address for service in boundary.host_services.values())
    allowed = (boundary.link_cidr, revision.link.cidr6, *services, *revision.dns_servers, *needed)
    allow = IPSet(address.partition("%")[0] for address in allowed)
    reserved = IPSet(ranges.reserved.cidrs) - IPSet(ranges.public.cidrs) - IPSet(map(str, IPV4_MAPPED))
    deny = IPSet(ranges.never.cidrs) | reserved
    return " ".join(map(str, allow.iter_cidrs())), " ".join(map(str, deny.iter_cidrs()))
