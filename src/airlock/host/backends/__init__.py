"""What runs a guest: Incus or Lima, behind `interface.Backend`. Only this package tells them apart."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from airlock.host.backends.interface import Backend
from airlock.host.layout import SandboxPaths


def named(name: str) -> Backend:
    """Imports only that one, since `airlock exec` waits for it."""
    if name == "lima":
        from airlock.host.backends.lima.backend import Lima

        return Lima()
    from airlock.host.backends.incus.backend import Incus

    return Incus()


def of(paths: SandboxPaths) -> Backend:
    """The backend of an instance that exists, found without reading the sandbox's record."""
    return named("lima" if paths.lima.exists() else "incus")


def documents(paths: SandboxPaths) -> dict[Path, type]:
    """What its backend stores about an instance. Incus has its own database."""
    from airlock.host.backends.lima.config import Settings

    return {paths.lima / "settings.json": Settings}


def key_files(paths: SandboxPaths) -> dict[Path, Callable[[Path], bool]]:
    """The backend's other files, each with a test of whether it is whole. `define` makes them anew."""
    from airlock.host.backends.lima import keys

    return {paths.lima / name: keys.is_whole for name in keys.FORMS if paths.lima.exists()}


def in_use(names: Iterable[str]) -> list[Backend]:
    """Each of these once. For a host with no sandbox yet, the default backend if it is installed."""
    return [named(name) for name in sorted(set(names)) or filter(shutil.which, ["incus"])]
