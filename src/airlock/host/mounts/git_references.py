"""Where a checkout leads the host's git for its settings and hooks.

A `.git` file names a git folder, whose `commondir` may name another. Their settings may include other files and move
the hooks with `core.hooksPath`, and any of these may be a link. This module follows them all as git would, with the
owner's rights. Git itself only parses the text of a settings file: it never runs in the checkout, nor as root.
"""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from airlock.host.mounts.sources import Refused, steps_to
from airlock.host.owner import Owner

GIT = ".git"
MAX_REFERENCES = 64  # of one checkout, which also ends a loop of includes
MAX_STEPS = 128  # of one reference
_GIT_SECONDS = 30
MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Reference:
    named_by: Path
    steps: tuple[Path, ...]  # every name that the kernel looks up on the way, links included

    @property
    def end(self) -> Path:
        return self.steps[-1]


def references(entry: Path, owner: Owner) -> list[Reference]:
    """`entry` is a .git, or a git folder by another name."""
    checkout = _Checkout(entry, owner)
    try:
        checkout.read()
    except (OSError, ValueError) as error:
        raise Refused(f"cannot tell where {entry} leads the host's git ({error}); correct it, or remove it") from None
    return checkout.references


class _Checkout:
    def __init__(self, entry: Path, owner: Owner) -> None:
        self._entry, self._owner = entry, owner
        self._top = entry.parent if entry.name == GIT else entry  # where hooks run
        self.references: list[Reference] = []

    def read(self) -> None:
        git = self._entry
        if pointer := _text(git).removeprefix("gitdir: "):
            git = self._follow(git.parent / pointer, git)
        common = git
        if pointer := _text(self._follow(git / "commondir")):
            common = self._follow(git / pointer, git / "commondir")
        self._hooks(common / "hooks")
        self._settings(common / "config")
        self._settings(git / "config.worktree")

    def _follow(self, path: Path, named_by: Path | None = None) -> Path:
        if len(self.references) == MAX_REFERENCES:
            raise ValueError(f"it names more than {MAX_REFERENCES} hooks and settings files")
        steps = tuple(islice(steps_to(path), MAX_STEPS + 1))
        if len(steps) > MAX_STEPS:
            raise ValueError(f"a path leads through more than {MAX_STEPS} names")
        self.references.append(Reference(named_by or path, steps))
        return steps[-1]

    def _hooks(self, path: Path, named_by: Path | None = None) -> None:
        folder = self._follow(path, named_by)
        for hook in filter(Path.is_symlink, folder.iterdir()) if folder.is_dir() else ():
            self._follow(hook)

    def _settings(self, path: Path, named_by: Path | None = None) -> None:
        """The condition of an includeIf may come true later, so every include counts."""
        for key, value in _parsed(self._follow(path, named_by), self._owner):
            if key == "core.hookspath":
                self._hooks(self._top / self._expanded(value), path)
            elif key == "include.path" or (key.startswith("includeif.") and key.endswith(".path")):
                self._settings(path.parent / self._expanded(value), path)

    def _expanded(self, value: str) -> str:
        is_own = value.partition("/")[0] == "~"
        return self._owner.home + value[1:] if is_own else os.path.expanduser(value)  # noqa: PTH111 (never raises)


def _text(path: Path) -> str:
    """Empty unless it is a regular file. Never waits, even if it has just become a pipe."""
    if not path.is_file():
        return ""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
            raise ValueError(f"{path} is too large")
        return os.fsdecode(file.read(size)).rstrip("\r\n")


def _parsed(path: Path, owner: Owner) -> Iterator[tuple[str, str]]:
    """The settings that have a value. For root, the owner's ids are those of the stand-in."""
    if not (text := _text(path)):
        return
    try:
        result = subprocess.run(
            ["git", "config", "--file=-", "--no-includes", "--null", "--list"],
            input=os.fsencode(text),
            capture_output=True,
            check=False,
            timeout=_GIT_SECONDS,  # the owner can stop it, while a play waits for the sandbox's lock
            cwd="/",
            env={"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"},
            user=owner.uid,
            group=owner.gid,
            extra_groups=[] if os.geteuid() == 0 else None,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"git did not finish reading {path}") from None
    if result.returncode:
        raise ValueError(f"git cannot parse {path}")
    for setting in os.fsdecode(result.stdout).split("\0"):
        key, _, value = setting.partition("\n")
        if value:
            yield key, value
