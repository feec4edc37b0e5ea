"""Naming the sandboxes that users make. A journal outlasts its sandbox, and whoever next gets the name can read it.

So a user's claim to a name is stored before its journal begins, and stays. A name with a journal goes to nobody else.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import PurePath

from airlock.host import files, layout
from airlock.host.layout import SandboxPaths
from airlock.host.owner import Owner
from airlock.host.state.origin import Origin
from airlock.library.profile import MAX_NAME

_LONGEST_STEM = MAX_NAME - len("-live-tmp-9999")


def names_for(origin: Origin) -> Iterator[str]:
    """Such as claude-app, claude-app-2, and so on."""
    words = re.findall(r"[a-z0-9]+", PurePath(origin.folder).name.lower())
    stem = "-".join([origin.template, *words])[:_LONGEST_STEM].rstrip("-")
    first = stem + "-live" * origin.live + "-tmp" * origin.temporary
    return itertools.chain([first], (f"{first}-{number}" for number in range(2, 10_000)))


def is_free(paths: SandboxPaths, user: Owner) -> bool:
    """A name is also a host name, so its case does not set it apart."""
    twins = (each for each in layout.STATE.glob("sandboxes/*") if each.name.lower() == paths.name.lower())
    if any(SandboxPaths(each.name).exists() for each in twins):
        return False
    if paths.claim.exists():
        return is_held_by(paths, user)
    return not any(path.exists() for path in (paths.journal, paths.journal_anchor, paths.incidents))


def is_held_by(paths: SandboxPaths, user: Owner) -> bool:
    return files.read(paths.claim) == f"{user.uid}\n".encode()


def claim(paths: SandboxPaths, user: Owner) -> None:
    _write(paths, str(user.uid))


def reserve(paths: SandboxPaths) -> None:
    """No user gets it from now on."""
    _write(paths, "inventory")


def _write(paths: SandboxPaths, holder: str) -> None:
    paths.claim.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.update(paths.claim, f"{holder}\n")
