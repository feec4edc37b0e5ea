"""What sets a sandbox that `airlock run` made apart from one of the inventory's, and how `run` finds it again.

`run` does that many times a day, so this module loads none of the policy code.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from airlock.host import backends, files, layout
from airlock.host.backends.interface import Power
from airlock.host.layout import SandboxPaths
from airlock.host.owner import Owner
from airlock.library.codec import WrongShape, decode
from airlock.protocol.guard_state import Totals


@dataclass(frozen=True)
class Spent:
    day: str = ""  # the UTC day that `tokens_today` is about, and so the month of `tokens_this_month`
    totals: Totals = Totals()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Origin:
    template: str
    folder: str
    live: bool = False
    named: bool = False  # by --name, so only a run with that name finds it
    temporary: bool = False  # by --rm, so it lasts only as long as the run that made it
    id: str = ""  # tells it from the others that have had its name
    own_key: bool = False  # the agent's key is the user's, and the template's does not replace it
    inherited: Spent = Spent()

    def serves(self, asked: "Origin") -> bool:
        same = (self.template, self.folder, self.live) == (asked.template, asked.folder, asked.live)
        return same and (asked.named or not self.named) and not (self.temporary or asked.temporary)


@dataclass(frozen=True)
class Holder:
    """The part of a record that says whose sandbox it is."""

    owner: Owner
    origin: Origin | None = None


def holder(paths: SandboxPaths) -> Holder:
    record = files.load(paths.record, dict) or {}
    try:
        return decode(Holder, {name: record.get(name) for name in ("owner", "origin")})
    except WrongShape as error:
        raise files.Damaged(paths.record, str(error)) from None


def made_by(user: Owner) -> Iterator[tuple[SandboxPaths, Origin]]:
    for paths in layout.sandboxes():
        found = files.unless_damaged(partial(holder, paths))
        if found and found.origin and found.owner.uid == user.uid:
            yield paths, found.origin


def find(user: Owner, asked: Origin, name: str) -> SandboxPaths | None:
    """The same user, template and folder get the same sandbox again."""
    serving = (paths for paths, origin in made_by(user) if origin.serves(asked))
    return next((paths for paths in serving if not asked.named or paths.name == name), None)


def is_ready(paths: SandboxPaths, key: Mapping[str, str]) -> bool:
    """Whether a run has nothing to do but enter it."""
    if not paths.ready.exists() or backends.of(paths).power(paths.name) is not Power.RUNNING:
        return False
    expires = (files.load(paths.record, dict) or {}).get("expires")
    stored: dict[str, str] = (files.load(paths.secrets, dict) or {}).get("values", {})
    return (expires is None or expires > time.time()) and key.items() <= stored.items()
