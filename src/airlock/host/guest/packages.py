"""Packages on apt, dnf and apk."""

from collections.abc import Sequence

from airlock.library.profile import MANAGERS, native_packages

from .shell import INSTALL_SECONDS, GuestError, Shell

WORKSPACE_TOOLS = ("git", "git-lfs")  # each is the name of a package, and of its program


def package_manager(shell: Shell) -> str:
    """Its name is also that of its preset."""
    manager = shell.run("find the package manager", "packages", ("package_manager",)).strip()
    if manager not in MANAGERS:
        raise GuestError("packages and agents need an image with apt, dnf or apk; this one has none")
    return manager


def programs_among(shell: Shell, names: Sequence[str]) -> tuple[str, ...]:
    """Those that the guest can run already, however they got there."""
    found = shell.run("look for git", "packages", ("programs_among", *names)).split()
    return tuple(name for name in names if name in found)


def install_packages(shell: Shell, names: Sequence[str]) -> None:
    """Needs no network if all are there, and finishes an installation that was killed."""
    if not names:
        return
    manager = package_manager(shell)
    call = (f"{manager}_install", *native_packages(names, manager))
    shell.run(f"install {', '.join(names)}", "packages", call, timeout=INSTALL_SECONDS, preset=manager)
