"""Takes out of a builder all that makes it one particular sandbox, or one particular machine."""

import base64
from collections.abc import Iterable, Iterator

from . import browsers, clients
from .shell import Shell


def scrub(shell: Shell, placeholders: Iterable[str]) -> None:
    """What is the same in every sandbox stays: the user, masked units, the resolver's settings and apt's sources."""
    calls = (
        ("forget_settings", clients.APT_AUTH, clients.NPMRC, clients.YARNRC, clients.GITCONFIG, browsers.POLICY),
        ("forget_trust",),
        ("forget_history",),
        *(("forget_placeholder", "|".join(_forms(placeholder))) for placeholder in placeholders),
        ("forget_identity",),
    )
    shell.run("clean the image", "scrub", *calls)


def _forms(placeholder: str) -> Iterator[str]:
    """As it is, and in base64 after a user name of any length. None has a character that is special in a pattern."""
    yield placeholder
    for start in range(3):
        rest = placeholder[start:].encode()
        yield base64.b64encode(rest[: len(rest) // 3 * 3]).decode()
