"""Merging the guest's changes with the owner's, file by file. It decides every step, and takes none.

The new content of each file, and a copy of the old, wait in a staging folder under the step's number.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from airlock.host.workspace.changes import EXECUTABLE, LINK, Change, Entry
from airlock.host.workspace.folder import Folder, is_folder, parents
from airlock.host.workspace.mirror import Mirror

STAGING = ".airlock-apply"


class Conflict(Exception):
    """Why one file cannot be applied."""


@dataclass(frozen=True)
class Step:
    change: Change
    found: os.stat_result | None  # the owner's file or link, as it was when this was decided
    ours: Entry | None
    new: Path  # in the staging folder
    old: Path

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def merges(self) -> bool:
        """Whether both changed the content, each in their own way."""
        old, new = self.change.old, self.change.new
        return bool(old and new and self.ours and len({old.blob, new.blob, self.ours.blob}) == 3)


class Merge:
    def __init__(self, mirror: Mirror, folder: Folder, changes: Sequence[Change], staging: Path) -> None:
        self._git, self._folder, self._staging = mirror.git, folder, staging
        self._algorithm = mirror.git.object_format()
        self.steps: list[Step] = []
        self.conflicts: dict[str, str] = {}  # by path
        for number, change in enumerate(changes):
            try:
                self.steps += self._steps(number, change)
            except Conflict as conflict:
                self.conflicts[change.path] = str(conflict)
        self._deleted = {step.path for step in self.steps if not step.change.new}
        self.conflicts |= dict(self._obstacles()) | dict(self._git_folders())

    def stage(self) -> None:
        """Write every new file in the staging folder. This may find more conflicts."""
        steps = [step for step in self.steps if step.change.new and step.path not in self.conflicts]
        wanted = [(step.new.name, step.change.new) for step in steps]
        wanted += [(f"{step.new.name}.base", step.change.old) for step in steps if step.merges]
        git = self._git.within(self._staging, self._staging / "index")
        listed = "".join(f"{entry.mode} {entry.blob}\t{name}\n" for name, entry in wanted if entry)
        git.run("update-index", "--index-info", stdin=listed)
        git.run("checkout-index", "--all")
        for step in steps:
            if step.found:
                self._combine(step, step.found)

    def _steps(self, number: int, change: Change) -> Iterator[Step]:
        """None if the owner has this change already."""
        old, new = change.old, change.new
        names = change.path.casefold().split("/")
        if {".git", "..", ".", ""} & set(names) or names[0].startswith(STAGING):
            raise Conflict("nothing is ever written there")
        found = self._folder.status(change.path)
        found = None if is_folder(found) else found
        ours = found and self._folder.entry(change.path, found, self._algorithm)
        if found and not ours:
            raise Conflict("yours is neither a file nor a link")
        if ours == new:
            return
        if ours != old:
            _require_mergeable(old, ours, new)
        yield Step(change, found, ours, self._staging / str(number), self._staging / f"{number}.old")

    def _obstacles(self) -> Iterator[tuple[str, str]]:
        for step in self.steps:
            if step.change.new and not step.found:
                for parent in parents(step.path):
                    status = self._folder.status(parent)
                    if status and not is_folder(status) and parent not in self._deleted:
                        kind = "link" if stat.S_ISLNK(status.st_mode) else "file"
                        yield step.path, f"your {parent} is a {kind}, and the guest's is a folder"
                if is_folder(self._folder.status(step.path)) and not self._empties(step.path):
                    yield step.path, "yours is a folder that holds other files"

    def _empties(self, folder: str) -> bool:
        inner = (f"{folder}/{name}" for name in self._folder.names(folder))
        return all(
            path in self._deleted or (is_folder(self._folder.status(path)) and self._empties(path)) for path in inner
        )

    def _git_folders(self) -> Iterator[tuple[str, str]]:
        """Git knows a repository by what a folder holds, whatever its name, and runs what its settings say."""
        gaining: dict[str, dict[str, str]] = {}  # by folder and name, a path that leads through it
        for step in self.steps:
            names = step.path.split("/")
            for depth, name in enumerate(names):
                gaining.setdefault("/".join(names[:depth]), {})[name] = step.path
        for folder, touched in gaining.items():
            held = {name.casefold() for name in (*touched, *self._folder.names(folder))}
            if "head" in held and ({"objects", "refs"} <= held or "commondir" in held):
                yield from ((path, f"git would take {folder or '.'} for a repository") for path in touched.values())

    def _combine(self, step: Step, found: os.stat_result) -> None:
        """Keeps a copy of the owner's file, and gives the new one the owner's edits and permissions."""
        old, new, ours = step.change.old, step.change.new, step.ours
        assert old and new and ours
        if ours.mode == LINK:
            step.old.symlink_to(os.fsdecode(self._folder.target(step.path)))
            return
        with self._folder.reading(step.path) as original, step.old.open("xb") as copy:
            shutil.copyfileobj(original, copy)
        step.old.chmod(permissions := stat.S_IMODE(found.st_mode) & 0o777)
        os.utime(step.old, ns=(found.st_atime_ns, found.st_mtime_ns))
        if new.mode == LINK:
            return
        if step.merges:
            self._merge_lines(step)
        elif new.blob == old.blob:
            shutil.copyfile(step.old, step.new)
        if new.mode != old.mode:
            readable = permissions & 0o444
            permissions = permissions | readable >> 2 if new.mode == EXECUTABLE else permissions & ~0o111
        step.new.chmod(permissions)

    def _merge_lines(self, step: Step) -> None:
        status = self._git.attempt("merge-file", "--quiet", str(step.new), f"{step.new}.base", str(step.old)).returncode
        if status:  # the number of conflicts, or -1
            what = "the same lines" if 0 < status < 128 else "it, and it is not text"
            self.conflicts[step.path] = f"you and the guest both changed {what}"


def _require_mergeable(old: Entry | None, ours: Entry | None, new: Entry | None) -> None:
    if not old:
        raise Conflict("you and the guest both added it")
    if not ours:
        raise Conflict("you deleted it, and the guest changed it")
    if not new:
        raise Conflict("you changed it, and the guest deleted it")
    if LINK in (old.mode, ours.mode, new.mode):
        raise Conflict("you and the guest both changed it, and it is or was a link")
