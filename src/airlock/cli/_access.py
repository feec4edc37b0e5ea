"""An owner's verbs run as root, so every sandbox name passes this check first."""

import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import click

from airlock.host import files, layout
from airlock.host.layout import SandboxPaths
from airlock.host.state import origin
from airlock.library.backend import Failure

F = TypeVar("F", bound=Callable[..., object])


def caller() -> int | None:
    """The user id of the owner on whose behalf this runs; None for root."""
    uid: int | None = click.get_current_context().find_root().obj
    return uid


def actor() -> str:
    """Who to name in the journal."""
    return os.environ.get("SUDO_USER") or "root"


def visible() -> list[SandboxPaths]:
    """Whose a sandbox is, only its record says. One that has lost it is root's alone."""
    return [paths for paths in layout.sandboxes() if files.unless_damaged(partial(_may_use, paths))]


def sandbox_argument(removed_too: bool = False, required: bool = True) -> Callable[[F], F]:
    """With `removed_too`, root may also name a sandbox of which only the journal is left."""

    def find(_context: click.Context, _parameter: click.Parameter, name: str | None) -> SandboxPaths | None:
        if name is None:
            return None
        paths = SandboxPaths(name)
        kept = removed_too and caller() is None and name in [folder.name for folder in layout.LOGS.glob("*")]
        if not kept and not (paths in layout.sandboxes() and _may_use(paths)):
            raise Failure(f"you have no sandbox {name!r} on this host; `airlock list` shows those you have")
        return paths

    return click.argument("paths", metavar="NAME" if required else "[NAME]", required=required, callback=find)


def _may_use(paths: SandboxPaths) -> bool:
    return caller() is None or caller() == origin.holder(paths).owner.uid
