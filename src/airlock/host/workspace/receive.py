"""Taking a guest's work into its mirror. Everything in the stream is a stranger's.

The pack waits in a folder of its own until it has passed every check, so a refused one leaves nothing behind.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from airlock.host import files
from airlock.host.workspace.git import CHUNK, Git, lines
from airlock.host.workspace.mirror import AS_THEY_ARE, HEAD, LFS, NOW, TOP, Mirror, State
from airlock.host.workspace.source import BLOCK
from airlock.library.backend import Failure
from airlock.library.profile import format_size

MAX_REFS = 2000
_MAX_LIST = 16 << 20
_MAX_LINE = 8192
_MAX_LISTING = 128 << 20  # of one commit's files, which diff and apply hold in memory: about a million
_NAME = re.compile(rf"{HEAD}|{NOW}|{LFS}|(heads|tags|stash|worktrees)/.{{1,200}}")
_NOT_IN_A_REF = re.compile(r"[ ~^:?*\[\\]|\.\.|@\{|/[./]|\.lock(/|$)|[./]$")


@dataclass
class _Offer:
    """The guest's list of names."""

    files: str = ""
    partial: bool = False
    shallow: set[str] = field(default_factory=set)
    refs: dict[str, dict[str, str]] = field(default_factory=dict)

    def require_sound(self) -> None:
        if not self.files:
            raise Failure("the guest sent no work")
        if len(self.refs) + sum(map(len, self.refs.values())) > MAX_REFS:
            raise Failure(f"the guest has more than {MAX_REFS:,} branches and new tags; delete some there")

    def named(self) -> Iterator[tuple[str, str]]:
        yield "files", self.files
        yield from (pair for refs in self.refs.values() for pair in refs.items())


def request(mirror: Mirror, ignored: Iterable[str]) -> bytes:
    """The input of scripts/export.sh."""
    state = mirror.state()
    known = (*state.known(), mirror.tree(state.files))
    asked = [*(f"have {name}" for name in known), *(f"shallow {root}" for root in mirror.shallow_roots())]
    asked += ["ignore /" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path) for path in ignored]
    return os.fsencode(lines([f"base {state.applied}", f"attributes {AS_THEY_ARE.strip()}", *asked]))


def receive(mirror: Mirror, stream: IO[bytes], limit: int, with_history: bool) -> None:
    """`limit` is the size of the sandbox's disk."""
    state, incoming = mirror.state(), mirror.path / "incoming"
    offer = _read_offer(stream, state)
    shutil.rmtree(incoming, ignore_errors=True)
    (incoming / "pack").mkdir(parents=True)
    try:
        # The guest may say where its own history ends, but not cut short what is here already.
        roots = mirror.shallow_roots() | (offer.shallow - mirror.git.kinds(offer.shallow).keys())
        (incoming / "shallow").write_text(lines(sorted(roots)))
        git = mirror.git.using(
            GIT_OBJECT_DIRECTORY=incoming,
            GIT_ALTERNATE_OBJECT_DIRECTORIES="objects",
            GIT_SHALLOW_FILE=incoming / "shallow",
        )
        git.take_pack(_bounded(stream, limit, mirror), offer.partial)
        _check(git, offer, state, limit)
        if roots:
            files.update(mirror.shallow, lines(sorted(git.kinds(roots))))
        # Git finds a pack by its .idx, so that comes last.
        for part in sorted((incoming / "pack").iterdir(), reverse=True):
            part.rename(mirror.packs / part.name)
        files.flush(mirror.packs)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    refs, head = offer.refs if with_history else state.refs, offer.refs.get(TOP, {}).get(HEAD, "")
    mirror.amend(files=offer.files, head=head, refs=refs, partial=offer.partial)


def _read_offer(stream: IO[bytes], state: State) -> _Offer:
    offer, copied, left = _Offer(partial=state.partial), {*state.copied, *state.tags}, _MAX_LIST
    is_object = re.compile(f"[0-9a-f]{{{len(state.original)}}}").fullmatch
    refs: dict[str, str] | None = None
    while (line := stream.readline(_MAX_LINE)) != b"\n":
        if not line.endswith(b"\n") or (left := left - len(line)) < 0:
            raise Failure("the guest's list of its work is too long" if line else "the guest sent no work")
        match os.fsdecode(line[:-1]).split(" ", 1 if line.startswith(b"repository") else 2):
            case ["files", commit] if is_object(commit):
                offer.files = commit
            case ["shallow", commit] if is_object(commit):
                offer.shallow.add(commit)
            case ["partial"]:
                offer.partial = True
            case ["repository", path]:
                refs = offer.refs.setdefault(_unescaped(path), {})
            case ["ref", tip, name] if refs is not None and is_object(tip) and _is_ref(name):
                if not {f"refs/{name}", tip} <= copied:
                    refs[name] = tip
            case _:
                raise Failure(f"the guest listed {line[:200]!r}, which is no file or branch that git can hold")
    offer.require_sound()
    return offer


def _is_ref(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name.isprintable() and not _NOT_IN_A_REF.search(name)


def _unescaped(path: str) -> str:
    return os.fsdecode(os.fsencode(path).decode("unicode_escape", "replace").encode("latin-1", "replace"))


def _bounded(stream: IO[bytes], limit: int, mirror: Mirror) -> Iterator[bytes]:
    taken, room, allowed = 0, mirror.room(), 2 * limit - mirror.size()
    while chunk := stream.read(CHUNK):
        if (taken := taken + len(chunk)) > limit:
            raise Failure(f"the guest sent more than the {format_size(limit)} that its disk holds")
        if taken > allowed:
            raise Failure(
                f"all that the guest has ever sent exceeds twice its disk's {format_size(limit)}; raise diskSize"
            )
        if taken > room:
            raise Failure("the host's disk has no room for the guest's work; free some space")
        yield chunk


def _check(git: Git, offer: _Offer, state: State, limit: int) -> None:
    tips = {tip for _, tip in offer.named()}
    kinds = git.kinds(tips)
    for name, tip in offer.named():
        wanted = ("tree",) if name == LFS else ("commit", "tag") if name.startswith("tags/") else ("commit",)
        if kinds.get(tip) not in wanted:
            raise Failure(f"the guest named {name!r}, and sent no {wanted[0]} for it")
    git.require_whole(tips, state.known(), offer.partial)
    git.require_whole([offer.files], [state.files], partial=False)
    for tip in tips - state.known():
        _require_fit(git, tip, limit, allowed=("blob", "tree") if tip == offer.files else ("blob", "tree", "commit"))


def _require_fit(git: Git, tip: str, limit: int, allowed: Collection[str]) -> None:
    """A few objects that name each other many times can stand for more files than any disk holds."""
    total = listed = 0
    with git.running("ls-tree", "-r", "-t", "--long", tip) as (_, listing):
        while line := listing.readline(_MAX_LINE):
            if (listed := listed + len(line)) > _MAX_LISTING or not line.endswith(b"\n"):
                raise Failure("the guest has too many files, or too long a path; have git ignore them there")
            entry, _tab, path = line.partition(b"\t")
            _mode, kind, _name, size = entry.split()
            if kind.decode() not in allowed:
                raise Failure(f"a repository has taken the place of the file {path.strip()!r}; `git rm --cached` it")
            if (total := total + max(BLOCK, int(size) if size.isdigit() else 0)) > limit:
                raise Failure(f"the guest's files would take more than the {format_size(limit)} that its disk holds")
