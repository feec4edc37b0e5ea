"""Giving the guest's commits to the owner's repositories, under refs/remotes/airlock/.

It adds objects and those refs, and changes nothing else. It deletes no ref: one that is in the way, or that an earlier
guest of the same name left, is renamed. Work counts as fetched only once the repository is on disk.
"""

import hashlib
import math
import re
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path

from airlock.host import files
from airlock.host.workspace.changes import Entry, changes, entries
from airlock.host.workspace.folder import parents
from airlock.host.workspace.git import CHUNK, Git, beyond, is_checkout, lines
from airlock.host.workspace.mirror import HEAD, LFS, NOW, TOP, Mirror, State
from airlock.host.workspace.repository import Repository
from airlock.library.backend import Failure

_REMOTES = "refs/remotes/"


@dataclass(frozen=True)
class Fetched:
    repository: str  # its folder
    name: str  # as git commands take it
    commit: str
    changed: bool


@dataclass
class Delivery:
    refs: list[Fetched] = field(default_factory=list)
    cut_short: list[str] = field(default_factory=list)  # refs of which the guest itself has only a part
    homeless: list[str] = field(default_factory=list)  # the guest's repositories that the owner has no twin of
    left_out: list[str] = field(default_factory=list)  # changed files that no fetched commit holds as they are


def fetch(mirror: Mirror, into: Path, label: str) -> Delivery:
    """The refs are named airlock/LABEL/…. Only in the folder that was copied does the work count as fetched."""
    state, delivery, given = mirror.state(), Delivery(), dict[str, Mapping[str, str]]()
    for twin, own_label in _twins(state, into, label):
        if refs := state.refs.get(twin.path):
            given[twin.path] = whole = _give(mirror, state, twin, refs)
            delivery.cut_short += [_short(_ref(own_label, name)) for name in refs.keys() - whole.keys() - {HEAD}]
            # Git syncs no folder, and no file if the owner's settings say so. No ref may outlast its objects.
            files.flush_file_system(twin.common_dir)
            with _writing_refs(mirror, twin) as git:
                delivery.refs += _name(mirror, git, whole, own_label)
            files.flush_file_system(twin.common_dir)
    delivery.homeless, delivery.left_out = sorted(state.refs.keys() - given.keys()), _left_out(mirror, given)
    if into == Path(state.folder):
        taken = {tip for refs in given.values() for name, tip in refs.items() if name != LFS}
        taken |= set() if delivery.left_out else {state.files}
        mirror.amend(fetched=tuple(sorted(taken.union(state.fetched))))
    return delivery


@contextmanager
def view(mirror: Mirror, path: str) -> Iterator[Git]:
    """One of the guest's repositories as a bare one, for plain git to fetch from."""
    refs = mirror.state().refs.get(path)
    if refs is None:
        raise Failure(f"{mirror.name} has no repository at /workspace/{path}")
    with tempfile.TemporaryDirectory() as folder:
        git = Git.new(Path(folder), mirror.git.object_format())
        Path(folder, "objects/info/alternates").write_text(f"{mirror.path}/objects\n")
        if mirror.shallow.exists():
            Path(folder, "shallow").write_text(mirror.shallow.read_text())
        named = {f"refs/{name}": tip for name, tip in refs.items() if "/" in name}
        _update(git, named)
        if HEAD in refs:
            Path(folder, "HEAD").write_text(f"{refs[HEAD]}\n")
        yield git


def _twins(state: State, into: Path, label: str) -> Iterator[tuple[Repository, str]]:
    """The owner's repositories. Worktrees of one share its refs, so each but the first gets a label of its own."""
    seen = set()
    for path in sorted({TOP, *state.repositories}):
        if is_checkout(into / path):
            twin = Repository(into, path)
            spelled = re.sub(r"[^A-Za-z0-9_-]", lambda odd: f"%{ord(odd[0]):02X}", path.rstrip("/"))
            yield twin, f"{label}.in-{spelled}" if twin.common_dir in seen else label
            seen.add(twin.common_dir)


def _give(mirror: Mirror, state: State, twin: Repository, refs: Mapping[str, str]) -> dict[str, str]:
    """The objects, and which refs they make whole. One that the guest fetched with --depth holds up no other."""
    tips = {tip for name, tip in refs.items() if name != LFS}
    try:
        _give_objects(mirror, state, twin, tips)
    except Failure:
        if not (state.partial or mirror.shallow.exists()):
            raise
        for tip in sorted(tips):
            try:
                _give_objects(mirror, state, twin, [tip])
            except Failure:
                tips.remove(tip)
    if LFS in refs:
        _give_lfs(mirror, twin.common_dir / "lfs/objects", refs[LFS])
    return {name: tip for name, tip in refs.items() if tip in tips or name == LFS}


@contextmanager
def _writing_refs(mirror: Mirror, twin: Repository) -> Iterator[Git]:
    """An owner's fetches take turns, and mark the repository meanwhile. So a mark that is found is of one that died."""
    mark = twin.common_dir / "airlock-fetch.lock"
    with files.locked(mirror.path.with_name("..refs.lock")) as turn:
        _break_dead_locks(twin, mark)
        mark.unlink(missing_ok=True)
        mark.touch(exist_ok=False)
        yield replace(twin.git, holding=(turn,))
        mark.unlink()


def _break_dead_locks(twin: Repository, mark: Path) -> None:
    """Git never removes a lock that a power cut or a kill left: one from before this boot, or from after that mark."""
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    marked = mark.stat().st_mtime if mark.exists() else math.inf
    for lock in (twin.common_dir / _REMOTES / "airlock").rglob("*.lock"):
        with suppress(FileNotFoundError):
            if not booted <= lock.lstat().st_mtime < marked:
                lock.unlink()


def _name(mirror: Mirror, git: Git, refs: Mapping[str, str], label: str) -> list[Fetched]:
    wanted = {_ref(label, name): tip for name, tip in refs.items() if name not in (HEAD, LFS)}
    listed = git.run("for-each-ref", "--format=%(refname) %(objectname)", f"{_REMOTES}airlock")
    held = dict(line.split(" ") for line in listed.split("\n") if line)
    stale = _in_the_way(mirror, held, wanted, label)
    aside = f"{_REMOTES}airlock/{label}.before-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
    renamed = {aside + ref.removeprefix(f"{_REMOTES}airlock/{label}"): held[ref] for ref in stale}
    _update(git, renamed, stale)
    _update(git, {ref: tip for ref, tip in wanted.items() if held.get(ref) != tip})
    named = (Fetched(str(git.cwd), _short(ref), tip, held.get(ref) != tip) for ref, tip in (wanted | renamed).items())
    return sorted(named, key=attrgetter("name"))


def _short(ref: str) -> str:
    return ref.removeprefix(_REMOTES).removesuffix("/HEAD")


def _left_out(mirror: Mirror, given: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Git in the guest passes over some files, such as those of a repository within the repository."""
    held: dict[str, Entry] = {}
    in_lfs: set[str] = set()
    for folder, refs in given.items():
        held |= {folder + path: entry for path, entry in entries(mirror, refs[NOW]).items()} if NOW in refs else {}
        in_lfs |= {entry.blob for entry in entries(mirror, refs[LFS]).values()} if LFS in refs else set()
    differing = (
        each for each in changes(mirror, mirror.base(), mirror.state().files) if held.get(each.path) != each.new
    )
    return [each.path for each in differing if not (each.new and each.path in held and each.new.blob in in_lfs)]


def _ref(label: str, name: str) -> str:
    """Tags, stashes, worktrees and a branch that is called HEAD stand apart, so that no name of the guest's clashes."""
    kind, _, rest = name.partition("/")
    if name == NOW:
        return f"{_REMOTES}airlock/{label}/HEAD"
    is_branch = kind == "heads" and rest.partition("/")[0] != "HEAD"
    return f"{_REMOTES}airlock/{label}{'' if is_branch else '.' + kind}/{rest}"


def _in_the_way(mirror: Mirror, held: Mapping[str, str], wanted: Mapping[str, str], label: str) -> list[str]:
    own = re.compile(rf"{_REMOTES}airlock/{re.escape(label)}(\.(heads|tags|stash|worktrees))?/")
    others = {ref: tip for ref, tip in held.items() if own.match(ref) and wanted.get(ref) != tip}
    known, folders = mirror.git.kinds(others.values()), {folder for ref in wanted for folder in parents(ref)}
    return [
        ref for ref, tip in others.items() if tip not in known or ref in folders or wanted.keys() & set(parents(ref))
    ]


def _give_objects(mirror: Mirror, state: State, twin: Repository, tips: Collection[str]) -> None:
    had = twin.git.kinds({*state.copied, *state.fetched})
    if set(tips) - twin.git.kinds(tips).keys():
        options = ("--quiet", "--revs", "--stdout", "--delta-base-offset", "--missing=allow-any")
        with mirror.git.running("pack-objects", *options) as (asked, pack):
            with asked:
                asked.write(beyond(tips, had).encode())
            twin.git.take_pack(iter(partial(pack.read, CHUNK), b""), twin.is_partial)
    twin.git.require_whole(tips, had, twin.is_partial)


def _give_lfs(mirror: Mirror, store: Path, tree: str) -> None:
    """Each goes under the SHA-256 of what it holds, whatever the guest called it."""
    for path, entry in entries(mirror, tree).items():
        if re.fullmatch(r"../../[0-9a-f]{64}", path) and not _lfs_path(store, path[-64:]).exists():
            store.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=store.parent) as drafts:
                _give_lfs_object(mirror, entry.blob, Path(drafts, "object"), store)


def _give_lfs_object(mirror: Mirror, blob: str, draft: Path, store: Path) -> None:
    digest = hashlib.sha256()
    with mirror.git.running("cat-file", "blob", blob) as (_, content), draft.open("xb") as file:
        for chunk in iter(partial(content.read, CHUNK), b""):
            digest.update(chunk)
            file.write(chunk)
    files.flush(draft)
    (target := _lfs_path(store, digest.hexdigest())).parent.mkdir(parents=True, exist_ok=True)
    draft.rename(target)


def _lfs_path(store: Path, digest: str) -> Path:
    return store / digest[:2] / digest[2:4] / digest


def _update(git: Git, tips: Mapping[str, str], deleted: Sequence[str] = ()) -> None:
    """All or nothing, and never through a symbolic ref."""
    steps = [*(f"update {ref} {tip}" for ref, tip in tips.items()), *(f"delete {ref}" for ref in deleted)]
    git.run(
        "-c", "core.fsync=reference", "update-ref", "--no-deref", "-m", "airlock fetch", "--stdin", stdin=lines(steps)
    )
