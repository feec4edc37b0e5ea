"""The airlock itself: a network namespace with no route out, and the guest's only link."""

import hashlib
from pathlib import Path

from airlock.host.layout import SandboxPaths
from airlock.host.network.netns import entered, has_ipv6, tune
from airlock.library.backend import call
from airlock.library.policy import GATE, GATE_MAC, Link

_SETTINGS = {
    "ipv4/ip_forward": 0,
    "ipv4/ip_unprivileged_port_start": 0,  # dnsmasq runs with no capability
    "ipv4/icmp_ratelimit": 0,  # every refusal is answered
    # The relay talks to the guest's 127.0.0.1.
    f"ipv4/conf/{GATE}/route_localnet": 1,
    f"ipv4/conf/{GATE}/accept_local": 1,
    f"ipv4/conf/{GATE}/rp_filter": 0,
    "ipv4/conf/all/rp_filter": 0,
}
_SETTINGS_6 = {
    "ipv6/conf/all/forwarding": 0,
    "ipv6/icmp/ratelimit": 0,
    f"ipv6/conf/{GATE}/disable_ipv6": 0,
    f"ipv6/conf/{GATE}/accept_ra": 0,
    f"ipv6/conf/{GATE}/accept_dad": 0,
    f"ipv6/conf/{GATE}/keep_addr_on_down": 1,
}


def short_name(paths: SandboxPaths) -> str:
    """Names the guest's end of the link and Guard's user, for which a sandbox's own name is too long."""
    return "airlock" + hashlib.sha256(paths.name.encode()).hexdigest()[:8]


def build(paths: SandboxPaths, link: Link, virtual: bool) -> None:
    """Always anew, since guest root can alter or delete a link. The gate stays down until the watchdog lifts it."""
    delete(paths)
    veth, namespace = short_name(paths), paths.namespace.name
    call("ip", "netns", "add", namespace)
    call("ip", "link", "add", veth, "type", "veth", "peer", "name", GATE, "address", GATE_MAC, "netns", namespace)
    if virtual:
        # A VM's macvlan hangs on this end, which therefore stays on the host: the host must ignore what comes on it.
        tune({f"ipv4/conf/{veth}/forwarding": 0} | ({f"ipv6/conf/{veth}/disable_ipv6": 1} if has_ipv6() else {}))
        call("ip", "link", "set", veth, "arp", "off", "up")
    steps = [
        "link set lo up",
        f"address add {link.gate}/{link.prefix} dev {GATE}",
        *([f"address add {link.gate6}/64 dev {GATE}"] if has_ipv6() else []),
    ]
    with entered(paths):
        tune(_SETTINGS | (_SETTINGS_6 if has_ipv6() else {}))
        call("ip", "-batch", "-", stdin="\n".join(steps))


def delete(paths: SandboxPaths) -> None:
    """Sockets keep a deleted namespace alive, so the link goes first."""
    if Path("/sys/class/net", short_name(paths)).exists():
        call("ip", "link", "delete", short_name(paths))
    for namespace in (paths.vm_namespace, paths.namespace):
        if namespace.exists():
            call("ip", "netns", "delete", namespace.name)
