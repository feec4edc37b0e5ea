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

# The lab's containers run the machine's own release, so what it downloads for itself suits them.
RELEASE = platform.freedesktop_os_release()
CODENAME = RELEASE.get("VERSION_CODENAME", "")


def ipv4(number: int) -> str:
    """Return an IPv4 address on the lab's one link."""
    return f"203.0.113.{number}"


def ipv6(number: int) -> str:
    """Return an IPv6 address on the lab's one link."""
    return f"2001:db8:113::{number}"
