"""Takes out of a builder all that makes it one particular sandbox, or one particular machine."""

from collections.abc import Iterable

from . import clients
from .shell import Shell


def scrub(shell: Shell, placeholders: Iterable[str]) -> None:
    """What is the same in every sandbox stays: the user, masked units, the resolver's settings and apt's sources."""
    calls = (
        ("forget_settings", clients.APT_AUTH, clients.NPMRC, clients.GITCONFIG),
        ("forget_trust",),
        ("forget_history",),
        *(("forget_placeholder", placeholder) for placeholder in placeholders),
        ("forget_identity",),
    )
    shell.run("clean the image", "scrub", *calls)
