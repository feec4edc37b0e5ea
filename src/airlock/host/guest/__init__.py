"""All that Airlock does inside a guest. Nothing here is a security control: the guest's root can undo any of it."""

from .agents import install_agent
from .configuration import configure
from .discovery import discover_registries, image_registries
from .packages import install_packages, programs_among
from .provisioning import Needs, create_user, provisioning_needs, wait_for_network
from .settings import Settings, environment
from .shell import HOME, GuestError, Shell

__all__ = [
    "HOME",
    "GuestError",
    "Needs",
    "Settings",
    "Shell",
    "configure",
    "create_user",
    "discover_registries",
    "environment",
    "image_registries",
    "install_agent",
    "install_packages",
    "programs_among",
    "provisioning_needs",
    "wait_for_network",
]
