"""What is read-only by default in a writable mount: every path in it where the host's git looks for programs.

A walk of the mount finds each `.git`, and each folder that has the shape of a git folder. These are protected whole,
because git obeys too many of their files to list. They can lead git further, by a link or a setting (see
`git_references`), and where such a path ends inside the mount, that end is protected too.

What must stay true: each name inside the mount that git passes on its way is read-only, or is a folder above something
read-only, which staging pins. Any other name the guest could replace, so the mount is refused. A guest may have written
the whole tree: the walk follows no link, has limits, and refuses what it cannot see into. All of it runs as the owner.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

from airlock.host.handles import is_folder, opened
from airlock.host.mounts.git_references import GIT, Reference, references
from airlock.host.mounts.sources import Refused, folders_above, listing
from airlock.host.owner import Owner

MAX_CHECKOUTS = 256
MAX_DEPTH = 100
# The watchdog reads the path of every mount point once a second.
MAX_MOUNT_POINTS, MAX_PATH_BYTES = 1024, 1024
HOST_UIDS = range(65536)  # of these, a guest has only the owner's

_SHAPES = ({"HEAD", "objects", "refs"}, {"HEAD", "commondir"})


def refuse_git_folder(source: Path) -> None:
    """Nothing of a git folder is safe to write, so there the default would leave nothing writable."""
    for folder in (source, *source.parents):
        names = {name for shape in _SHAPES for name in shape if os.path.lexists(folder / name)}
        if folder.name == GIT or _has_git_shape(names):
            raise Refused(
                f"{folder} is a git folder, and the host's git runs what is written there;"
                " remove writable and mount it read-only, or name a checkout instead"
            )


def git_paths(source: Path, folder: int, owner: Owner, *, nested: bool) -> tuple[PurePath, ...]:
    """Relative to `source`, which `folder` is a handle on. Without `nested`, only its own .git is looked for."""
    found = _capped(_walk(source, folder, owner, MAX_DEPTH)) if nested else _git_entries([source])
    for path in filter(Path.is_symlink, found):
        raise Refused(f"{path} is a link, which a guest could replace; put the git folder itself in its place")
    # A checkout around the mount can keep its hooks inside it.
    named = [each for path in (*found, *_git_entries(source.parents)) for each in references(path, owner)]
    ends = {each.end for each in named if source in each.end.parents and each.end.exists()}
    protected = _outermost({*found, *ends})
    pinned = folders_above(protected)
    for reference in named:
        _check_way(reference, source, protected, pinned)
    relative = tuple(sorted(path.relative_to(source) for path in protected))
    _check_size(source, relative)
    return relative


def _has_git_shape(names: Collection[str]) -> bool:
    return any(shape.issubset(names) for shape in _SHAPES)


def _git_entries(folders: Iterable[Path]) -> list[Path]:
    return [folder / GIT for folder in folders if os.path.lexists(folder / GIT)]


def _walk(path: Path, folder: int, owner: Owner, depth_left: int) -> Iterator[Path]:
    if not depth_left:
        raise Refused(f"{path} is {MAX_DEPTH} folders deep, too deep to search for checkouts; remove it")
    entries = _entries(path, folder, owner)
    if _has_git_shape(entries):
        yield path  # and go on, since a guest can give that shape to a folder of checkouts
    for name, is_subfolder in entries.items():
        if name == GIT:
            yield path / name
        elif is_subfolder:
            with suppress(FileNotFoundError), opened(name, folder) as entry:  # it may go or change while we walk
                if is_folder(entry):
                    yield from _walk(path / name, entry, owner, depth_left - 1)


def _entries(path: Path, folder: int, owner: Owner) -> dict[str, bool]:
    """A guest can close a folder to hide a checkout, and open it later. It cannot open one such as lost+found."""
    with suppress(PermissionError):
        return listing(folder)
    uid, can_enter = os.fstat(folder).st_uid, os.access(".", os.X_OK, dir_fd=folder, effective_ids=True)
    if uid in HOST_UIDS and uid != owner.uid and not can_enter:
        return {}
    raise Refused(f"{owner.name} cannot search {path} for checkouts; open it with chown or chmod, or remove it")


def _capped(found: Iterable[Path]) -> list[Path]:
    kept = list(islice(found, MAX_CHECKOUTS + 1))
    if len(kept) > MAX_CHECKOUTS:
        raise Refused(
            f"it holds more than {MAX_CHECKOUTS} checkouts, such as {kept[-1]}, too many to protect;"
            " name a folder further down, or remove some"
        )
    return kept


def _outermost(paths: Collection[Path]) -> set[Path]:
    return {path for path in paths if not any(folder in paths for folder in path.parents)}


def _check_way(reference: Reference, source: Path, protected: set[Path], pinned: set[Path]) -> None:
    cause = f"{reference.named_by} leads the host's git to"
    if reference.end == source:
        raise Refused(f"{cause} the mount itself, which the guest writes; make it lead to a folder of its own")
    for step in reference.steps:
        if source not in step.parents or step in pinned or not protected.isdisjoint((step, *step.parents)):
            continue
        if os.path.lexists(step):
            raise Refused(f"{cause} {step}, which a guest could replace; make it lead straight to {reference.end}")
        raise Refused(f"{cause} {step}, which is missing, so a guest could make it; create it, or remove what names it")


def _check_size(source: Path, protected: Collection[PurePath]) -> None:
    if len(folders_above(protected)) + len(protected) > MAX_MOUNT_POINTS:
        raise Refused(f"its checkouts need more than {MAX_MOUNT_POINTS} mounts to protect; name a folder further down")
    for path in protected:
        if len(bytes(path)) > MAX_PATH_BYTES:
            raise Refused(f"{source / path} has too long a path to protect; move it up, or remove it")
