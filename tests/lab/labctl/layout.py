"""Where the lab keeps things, on disk and on its network."""

import platform
from pathlib import Path

LAB = Path(__file__).resolve().parents[1]
CHECKOUT = LAB.parents[1]

CACHE = Path("/var/cache/airlock-lab")  # Survives `down`.
STATE = Path("/var/lib/airlock-lab")  # Lives as long as the daemon.
LOCKS = Path("/run/lock/airlock-lab")
KEYS = CACHE / "keys"
MIRROR = CACHE / "mirror"  # The world sees it at /srv/mirror.

NAMESPACE = "airlock-lab"
BRIDGE = "lab0"
CONTROLLER = 1
WORLD = 2
HOST_OFFSET = 100
VM_OFFSET = 200

RELEASE = platform.freedesktop_os_release()
CODENAME = RELEASE.get("VERSION_CODENAME", "")


def ipv4(number: int) -> str:
    """Return an IPv4 address on the lab's one link."""
    return f"203.0.113.{number}"


def ipv6(number: int) -> str:
    """Return an IPv6 address on the lab's one link."""
    return f"2001:db8:113::{number}"


def mac(number: int) -> str:
    """Return a hardware address. A successor keeps it, so that its neighbours' caches stay right."""
    return f"02:00:00:00:00:{number:02x}"


def networkd_file(number: int) -> str:
    """Return what gives eth0 these addresses."""
    lines = ["[Match]", "Name=eth0", "[Network]", "IPv6AcceptRA=no", "IPv6DuplicateAddressDetection=0"]
    lines += [f"Address={ipv4(number)}/24", f"Address={ipv6(number)}/64"]
    if number != WORLD:  # The world forwards nothing: it is the gateway for its addresses in other ranges.
        lines += [f"Gateway={ipv4(WORLD)}", f"Gateway={ipv6(WORLD)}"]
    return "\n".join(lines) + "\n"
