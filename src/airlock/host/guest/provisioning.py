"""A guest's first steps, and what its provisioning policy must allow."""

from collections.abc import Collection, Sequence

from airlock.host.backends.interface import GUEST_ID, GUEST_USER
from airlock.library.policy import AllowRule

from .agents import INSTALLERS
from .packages import package_manager
from .shell import HOME, Shell

_NETWORK_SECONDS = 120


def provisioning_needs(shell: Shell, agent: str, packages: Collection[str]) -> tuple[list[str], Sequence[AllowRule]]:
    """The presets, and the rules beside them."""
    if agent:
        installer = INSTALLERS[agent]
        return [package_manager(shell), *installer.presets], installer.rules
    return ([package_manager(shell)] if packages else []), ()


def create_user(shell: Shell) -> None:
    shell.run(f"create the user {GUEST_USER}", "user", ("create_user", GUEST_USER, str(GUEST_ID), HOME))


def wait_for_network(shell: Shell) -> None:
    call = ("wait_for_network", str(_NETWORK_SECONDS))
    shell.run("bring up the guest's network", "network", call, timeout=2 * _NETWORK_SECONDS)
