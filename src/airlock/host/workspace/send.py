"""Filling a new mirror from the owner's folder, and sending it to the guest as one tar stream.

The stream holds each repository's .git, ready made, and the packs as they are, so the guest has only to check the
files out. Git that reads the owner's files or objects does so with the mirror's settings, which name no filter.
"""

import io
import os
import secrets
import shlex
import stat
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from airlock.host import files
from airlock.host.workspace.changes import SUBMODULE, entries
from airlock.host.workspace.folder import Folder
from airlock.host.workspace.git import CHUNK, lines, quoted
from airlock.host.workspace.mirror import AS_THEY_ARE, TOP, Mirror, State
from airlock.host.workspace.progress import Counted, Progress
from airlock.host.workspace.repository import Repository, author, config_text
from airlock.host.workspace.source import Source
from airlock.library.backend import Failure

_PACK = ("-c", "pack.compression=1", "pack-objects", "--quiet", "--revs", "--window=0", "--delta-base-offset")
_AIRLOCK = {f"GIT_{role}_{part}": "airlock" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}

Member = tuple[str, str | Path]  # a name in the stream, and its text or the file that holds it


def send(source: Source, mirror: Mirror, room: int, stream: IO[bytes], progress: Progress) -> None:
    """`room` is what the guest has free. Nothing is sent of a copy that cannot fit."""
    source.require_room(source.size + source.history_size, mirror.room(), "the host's disk", "free some space")
    formats = {each.git.object_format() for each in source.repositories} or {"sha1"}
    if len(formats) > 1:
        raise Failure(f"{source.folder} holds both SHA-1 and SHA-256 repositories; have git ignore the odd ones")
    mirror.create(object_format := formats.pop())
    if roots := {root for each in source.repositories for root in each.shallow_roots}:
        files.write(mirror.shallow, lines(sorted(roots)))
    progress.show("packing the history")
    packs = [_pack_history(each, mirror) for each in source.repositories]
    progress.show(f"reading {len(source.files):,} files")
    original = _commit_files(source, mirror)
    packed = mirror.size()
    whole = _held_as_deltas(source, mirror, original)
    source.require_room(source.size + packed, room, "the guest's disk", "raise diskSize")
    state = State(
        id=secrets.token_hex(8),
        folder=str(source.folder),
        repositories=tuple(each.path for each in source.repositories),
        copied=tuple(sorted({tip for each in source.repositories for tip in each.tips})),
        tags=tuple(sorted({name for each in source.repositories for name in each.refs if "/tags/" in name})),
        partial=any(each.is_partial for each in source.repositories),
        hooks=source.hooks,
        original=original,
        applied=original,
        files=original,
        shared=next((each.head for each in source.repositories if each.path == TOP), ""),
    )
    files.flush(mirror.packs)
    mirror.save(state)
    progress.total = packed + sum((source.folder / path).stat().st_size for path in whole)
    stream.write(b"\n")  # until this line, the guest takes the end of the stream for a refusal
    with tarfile.open(fileobj=stream, mode="w|", bufsize=CHUNK, format=tarfile.GNU_FORMAT) as archive:
        for name, content in _members(source, mirror, object_format):
            _add(archive, name, content, progress)
        for path in whole:
            _add(archive, f"workspace/{path}", source.folder / path, progress)
        # Last, so that a stream that was cut runs nothing.
        _add(archive, "setup.sh", _setup(source, state, packs, whole), progress)
    progress.show(f"checking out {len(source.files):,} files")


def _pack_history(repository: Repository, mirror: Mirror) -> str:
    """Gives the pack's name."""
    staged = (name for mode, name, _ in repository.staged if mode not in ("000000", SUBMODULE))
    git = mirror.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(str(repository.common_dir / "objects")))
    missing = ("--missing=allow-any",) if repository.is_partial else ()
    return git.run(*_PACK, *missing, str(mirror.packs / "pack"), stdin=lines([*repository.tips, *staged]))


def _commit_files(source: Source, mirror: Mirror) -> str:
    index = mirror.path / "index"
    git = mirror.git.within(source.folder, index).using(**_AIRLOCK)
    paths = "".join(f"{path}\0" for path in source.files)
    git.run("-c", "core.compression=1", "update-index", "--add", "--remove", "-z", "--stdin", stdin=paths)
    git.run("update-index", "-z", "--index-info", stdin="".join(f"{entry}\0" for entry in source.as_staged))
    if lost := set(source.files).difference(git.fields("ls-files", "-z")):
        raise Failure(
            f"{min(lost)!r} in {source.folder} went away, or has a name that git refuses; rename or ignore it"
        )
    commit = git.run("commit-tree", "-m", "The files as copied", git.run("write-tree"))
    git.run(*_PACK, "--incremental", str(mirror.packs / "pack"), stdin=lines([commit]))
    git.run("prune-packed")
    index.unlink(missing_ok=True)
    return commit


def _held_as_deltas(source: Source, mirror: Mirror, commit: str) -> list[str]:
    """Git would rebuild such a file in memory, so the large ones are sent as they are, too."""
    blobs = entries(mirror, commit) if source.large else {}
    bases = mirror.git.run(
        "cat-file", "--batch-check=%(deltabase)", stdin=lines(blobs[path].blob for path in source.large)
    )
    return [path for path, base in zip(source.large, bases.split(), strict=True) if int(base, 16)]


def _members(source: Source, mirror: Mirror, object_format: str) -> Iterator[Member]:
    layout = [("core.repositoryformatversion", "0")]
    if object_format != "sha1":
        layout = [("core.repositoryformatversion", "1"), ("extensions.objectformat", object_format)]
    yield from (("store/HEAD", "ref: refs/heads/files\n"), ("store/config", config_text(layout)))
    yield from (("store/info/attributes", AS_THEY_ARE), ("store/info/exclude", source.ignored))
    yield from ((f"store/objects/pack/{pack.name}", pack) for pack in mirror.packs.resolve().iterdir())
    for each in source.repositories:
        own = [*layout, *each.settings(), *author(each.config).items()]
        own += [("receive.denyCurrentBranch", "updateInstead"), ("airlock.copied", "true")]
        # Or a power cut could leave a branch that names an empty object, and no work could be read.
        own += [("core.fsync", "added"), ("core.fsyncMethod", "batch")]
        written = {name: f"{value}\n" for name, value in each.refs.items() if value.startswith("ref: ")}
        written |= {
            "HEAD": f"ref: {each.branch}\n" if each.branch else f"{each.head}\n",
            "config": config_text(list(dict.fromkeys(own))),
            "packed-refs": lines(f"{value} {name}" for name, value in each.refs.items() if name not in written),
            "shallow": lines(each.shallow_roots),
            "info/exclude": source.ignored + each.ignored,
            "airlock/staged": "".join(f"{mode} {name}\t{path}\0" for mode, name, path in each.staged),
            "airlock/sparse": "".join(f"{path}\0" for path in source.sparse.get(each.path, ())),
        }
        yield from ((f"workspace/{each.path}.git/{name}", text) for name, text in written.items() if text)


def _setup(source: Source, state: State, packs: list[str], whole: list[str]) -> str:
    """Calls of the functions in scripts/unpack.sh."""
    calls = [("check_out", state.id, state.original, *whole), ("name_author", *author(source.config).values())]
    calls += [("make_folder", path) for path in source.empty_submodules]
    for each, pack in reversed(list(zip(source.repositories, packs, strict=True))):  # submodules first
        calls += [("open_repository", each.path, pack, "partial" if each.is_partial else "whole")]
    return lines(map(shlex.join, calls))


def _add(archive: tarfile.TarFile, name: str, content: str | Path, progress: Progress) -> None:
    member = tarfile.TarInfo(name)
    member.mtime = int(time.time())
    if isinstance(content, str):
        member.size = len(data := os.fsencode(content))
        archive.addfile(member, io.BytesIO(data))
    else:
        with Folder(content.parent).reading(content.name) as file:
            status = os.fstat(file.fileno())
            member.size, member.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            archive.addfile(member, Counted(file, progress))
