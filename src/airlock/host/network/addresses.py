"""The host's own addresses and links, which the boundary keeps from every guest."""

import json
from ipaddress import ip_network

from airlock.library.backend import call
from airlock.library.policy import HostNetwork


def host_network() -> HostNetwork:
    found = [entry for link in json.loads(call("ip", "-json", "address", timeout=30)) for entry in link["addr_info"]]
    # On a point-to-point link, `address` is the peer and the prefix is the peer's.
    on_link = {ip_network((entry.get("address", entry["local"]), entry["prefixlen"]), strict=False) for entry in found}
    return HostNetwork(tuple(sorted({entry["local"] for entry in found})), tuple(sorted(map(str, on_link))))


def routed_networks() -> list[str]:
    """The IPv4 networks that have a route of their own. A VPN's default route comes in pieces wider than /8."""
    routes = json.loads(call("ip", "-json", "-4", "route", "show", "table", "all", timeout=30) or "[]")
    led_to = (route["dst"] for route in routes if route.get("type", "unicast") == "unicast")
    return [cidr for cidr in led_to if cidr != "default" and ip_network(cidr).prefixlen >= 8]
