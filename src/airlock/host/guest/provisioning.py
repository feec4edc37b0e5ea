"""A guest's first steps, and what its provisioning policy must allow."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from airlock.host.backends.interface import GUEST_ID, GUEST_USER
from airlock.library.policy import AllowRule

from .agents import INSTALLERS
from .packages import package_manager
from .shell import HOME, INSTALL_SECONDS, GuestError, Shell

SETUP_PRESETS = ("npm", "pypi")  # beside the package manager's
_NETWORK_SECONDS = 120


def provisioning_needs(
    shell: Shell, agent: str, packages: Collection[str], setup: str
) -> tuple[list[str], Sequence[AllowRule]]:
    """The presets, and the rules beside them."""
    if agent:
        installer = INSTALLERS[agent]
        return [package_manager(shell), *installer.presets], installer.rules
    if packages:
        return [package_manager(shell)], ()
    with suppress(GuestError):  # a setup may need none
        return ([package_manager(shell)] if setup else []), ()
    return [], ()


def run_setup(shell: Shell, script: str) -> None:
    purpose = "run setup, which reaches only the registries of the package manager, npm and pip"
    shell.run(purpose, "setup", ("run_setup", script), timeout=INSTALL_SECONDS)


def create_user(shell: Shell) -> None:
    shell.run(f"create the user {GUEST_USER}", "user", ("create_user", GUEST_USER, str(GUEST_ID), HOME))


def wait_for_network(shell: Shell) -> None:
    call = ("wait_for_network", str(_NETWORK_SECONDS))
    shell.run("bring up the guest's network", "network", call, timeout=2 * _NETWORK_SECONDS)
