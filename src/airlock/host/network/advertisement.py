"""The guest's IPv6 address and route. dnsmasq could advertise them, but only with capabilities."""

import socket
import struct
from contextlib import suppress
from ipaddress import IPv6Network

from airlock.host.layout import SandboxPaths
from airlock.host.network import netns
from airlock.library.policy import GATE, Link

_ROUTE_SECONDS = 600


def send(paths: SandboxPaths, link: Link) -> None:
    if not link.ipv6:
        return
    router = struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, _ROUTE_SECONDS, 0, 0)
    prefix = struct.pack("!BBBBIII", 3, 4, 64, 0xC0, _ROUTE_SECONDS, _ROUTE_SECONDS, 0)
    network = IPv6Network(link.cidr6)[0].packed
    with (
        netns.entered(paths),
        socket.socket(socket.AF_INET6, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_ICMPV6) as sender,
        suppress(OSError),  # the guest's end is not up yet
    ):
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        sender.sendto(router + prefix + network, ("ff02::1", 0, 0, socket.if_nametoindex(GATE)))
