"""The host's own addresses and links, which the boundary keeps from every guest."""

from __future__ import annotations

import json
from ipaddress import ip_network

from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import call
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.boundary import HostNetwork


def host_network() -> HostNetwork:
    found = [entry for link in json.loads(call("ip", "-json", "address", timeout=30)) for entry in link["addr_info"]]
    # On a point-to-point link, `address` is the peer and the prefix is the peer's.
    on_link = {ip_network((entry.get("address", entry["local"]), entry["prefixlen"]), strict=False) for entry in found}
    return HostNetwork(tuple(sorted({entry["local"] for entry in found})), tuple(sorted(map(str, on_link))))
