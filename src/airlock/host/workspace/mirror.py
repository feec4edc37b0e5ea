"""A copy's mirror on the host, and what is known of the work in it.

The mirror holds every object that went into the guest or came out, so it needs neither the guest nor the owner's
repository. It is never pruned and has no refs: `state.json` names its commits, and is replaced only once they are on
disk. While its guest lives it has the sandbox's name. Afterwards it is *kept* as NAME.TIME, if it holds work that its
owner does not have.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airlock.host import files, layout, room
from airlock.host.state import copied
from airlock.host.workspace.git import Git, beyond
from airlock.library.backend import Failure

TOP = ""  # the path of the folder's own repository; a nested one's ends in /
# Beside heads/…, tags/…, stash/… and worktrees/…: a repository's HEAD, all that it has now, and its LFS objects.
HEAD, NOW, LFS = "head", "now", "lfs"
AS_THEY_ARE = "* -text -filter -ident !eol !working-tree-encoding\n"  # attributes that outrank the folder's own
GRACE_SECONDS = 7 * 86400  # for which kept work stays once its owner has it
_SPARED = 256 << 20  # of the host's disk, since a sandbox that cannot be journalled is cut


@dataclass(frozen=True)
class Comparison:
    """The guest's changes at one moment."""

    base: str  # the files that they count from
    files: str
    shared: str  # the newest commit of both sides that `base` takes in


@dataclass(frozen=True)
class State:
    id: str  # the guest holds it too, so that a restored snapshot shows whether it has this copy
    folder: str
    repositories: tuple[str, ...]  # those that were copied
    copied: tuple[str, ...]  # the tips of their history
    tags: tuple[str, ...]  # the names of those among them that are tags
    partial: bool  # whether a partial clone has had a part in it
    hooks: str  # the owner's core.hooksPath
    # Commits of files: as copied, as last applied, and as last received.
    original: str
    applied: str
    files: str
    shared: str  # as of the last apply
    head: str = ""  # the guest's, when `files` was received
    reviewed: Comparison | None = None  # what `airlock diff` last showed
    refs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # the guest's, by repository and name
    fetched: tuple[str, ...] = ()  # tips, and commits of files, that the owner's repositories were given

    def tips(self) -> set[str]:
        return {tip for refs in self.refs.values() for tip in refs.values()}

    def known(self) -> set[str]:
        return {*self.copied, *self.fetched, *self.tips(), self.original, self.applied, self.files, self.head} - {""}


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.is_kept = "." in path.name
        self.git = Git.bare(path)
        self.packs = path / "objects/pack"
        self.shallow = path / "shallow"
        self._state_file = path / "state.json"

    @classmethod
    def named(cls, name: str) -> Mirror:
        return cls(layout.workspaces(os.geteuid()) / name)

    @classmethod
    def kept(cls, name: str = "*") -> list[Mirror]:
        """The oldest first. No sandbox has a dot in its name."""
        mirrors = map(cls, sorted(layout.workspaces(os.geteuid()).glob(f"{name}.*/")))
        return [mirror for mirror in mirrors if mirror.exists()]

    def exists(self) -> bool:
        return files.exists(self._state_file)

    def state(self) -> State:
        try:
            if state := files.load(self._state_file, State):
                return state
        except files.Damaged as damaged:
            cure = "restore it from a backup; `airlock cp` still gets files from a guest"
            raise files.Damaged(damaged.path, damaged.fault, cure) from None
        raise Failure(f"{self.path} is gone, and with it the record of what was copied; `airlock cp` still gets files")

    def save(self, state: State) -> None:
        copied.remember(Path(state.folder))
        files.save(self._state_file, state)

    def amend(self, **changes: Any) -> None:
        self.save(replace(self.state(), **changes))

    def locked(self) -> AbstractContextManager[object]:
        """One lock for a sandbox's mirror and all that were kept of it."""
        return files.locked(self.path.with_name(f".{self.name.partition('.')[0]}.lock"))

    def create(self, object_format: str) -> None:
        self.path.mkdir()
        Git.new(self.path, object_format)
        files.write(self.path / "info/attributes", AS_THEY_ARE)
        for written in (*self.path.rglob("*"), self.path, self.path.parent):  # git syncs none of what it starts with
            files.flush(written)

    def size(self) -> int:
        return sum(pack.stat().st_size for pack in self.packs.iterdir())

    def room(self) -> int:
        """A little is allowed even on a full disk, so that a guest with no new work can be removed to free it."""
        return max(room.for_transfer(self.path.parent) - _SPARED, 1 << 20)

    def shallow_roots(self) -> set[str]:
        return set(self.shallow.read_text().split()) if self.shallow.exists() else set()

    def base(self) -> str:
        """The files that the guest's changes count from. A restored snapshot goes back to where it was taken."""
        state = self.state()
        return self.git.ask("merge-base", state.applied, state.files) or state.applied

    def tree(self, commit: str) -> str:
        return self.git.run("rev-parse", f"{commit}^{{tree}}")

    def has_work(self, besides_fetched: bool = True) -> bool:
        """Whether the guest, when last heard from, had files or commits that its owner has not."""
        state = self.state()
        fetched = state.fetched if besides_fetched else ()
        if state.files not in fetched and self.tree(state.files) != self.tree(self.base()):
            return True
        own = (tip for refs in state.refs.values() for name, tip in refs.items() if name not in (NOW, LFS))
        return bool(self.git.run("rev-list", "-1", "--stdin", stdin=beyond(own, (*state.copied, *fetched))))

    def retire(self) -> str:
        """Its guest is gone. Gives the name under which it is kept, if it is."""
        with suppress(Failure):  # one that is damaged is kept
            if not (self.exists() and self.has_work()):
                self.delete()
                return ""
        kept = self._next_kept()
        self.path.rename(kept.path)
        files.flush(self.path.parent)
        return kept.name

    def branch_off(self) -> str:
        """Its guest goes back in time. The same, but the mirror stays, and what was fetched counts as work too."""
        if not (self.exists() and self.has_work(besides_fetched=False)):
            return ""
        kept, state = self._next_kept(), self.state()
        # Git and `files` replace a file and never rewrite it, so the two can share them.
        shutil.copytree(self.path, kept.path, copy_function=os.link, ignore=shutil.ignore_patterns("state.json*"))
        files.flush_file_system(kept.path)
        kept.save(replace(state, fetched=()))
        self.amend(files=state.applied, head="", reviewed=None, refs={})
        return kept.name

    def delete(self) -> None:
        files.remove(self._state_file)
        shutil.rmtree(self.path, ignore_errors=True)

    def _next_kept(self) -> Mirror:
        while (path := self.path.with_name(f"{self.name}.{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}")).exists():
            time.sleep(0.1)
        return Mirror(path)


def sweep() -> None:
    """Delete the kept mirrors whose work the owner has had for a while."""
    for mirror in Mirror.kept():
        with suppress(Failure, FileNotFoundError):
            if time.time() - mirror.path.stat().st_mtime > GRACE_SECONDS and not mirror.has_work():
                mirror.delete()
