"""The airlock's DHCP settings."""

from __future__ import annotations

from ipaddress import IPv4Network

from ..schema.link import GATE, GUEST_MAC, Link


def dhcp_config(link: Link) -> str:
    """dnsmasq hands out one address. It answers no DNS, and broadcasts so that it needs no privilege.

    Nothing answers at the time server's address. Naming one keeps a new VM from looking up its distribution's.
    """
    return f"""\
port=0
interface={GATE}
no-resolv
no-hosts
no-ping
leasefile-ro
quiet-dhcp
dhcp-authoritative
dhcp-broadcast
dhcp-ignore-clid
dhcp-range={link.guest},static,{IPv4Network(link.cidr).netmask}
dhcp-host={GUEST_MAC},{link.guest},infinite
dhcp-option=option:dns-server,{link.gate}
dhcp-option=option:ntp-server,{link.gate}
"""
