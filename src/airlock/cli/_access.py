"""An owner's verbs run as root, so every sandbox name passes this check first."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

import click

from airlock.host import paths
from airlock.host.paths import SandboxPaths
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.interface import Failure

F = TypeVar("F", bound=Callable[..., object])


def caller() -> int | None:
    """The user id of the owner on whose behalf this runs; None for root."""
    uid: int | None = click.get_current_context().find_root().obj
    return uid


def actor() -> str:
    """Who to name in the journal."""
    return os.environ.get("SUDO_USER") or "root"


def visible() -> list[SandboxPaths]:
    return [place for place in paths.sandboxes() if _may_use(place)]


def sandbox_argument(removed_too: bool = False) -> Callable[[F], F]:
    """With `removed_too`, root may also name a sandbox of which only the journal is left."""

    def find(_context: click.Context, _parameter: click.Parameter, name: str) -> SandboxPaths:
        place = SandboxPaths(name)
        kept = removed_too and caller() is None and name in [folder.name for folder in paths.LOGS.glob("*")]
        if not kept and not (place in paths.sandboxes() and _may_use(place)):
            raise Failure(f"you have no sandbox {name!r} on this host; `airlock list` shows those you have")
        return place

    return click.argument("place", metavar="NAME", callback=find)


def _may_use(place: SandboxPaths) -> bool:
    if caller() is None:
        return True
    from airlock.host.store import Store  # only here, since it triples the time that root's `exec` takes

    return caller() == Store(place).record().owner.uid
