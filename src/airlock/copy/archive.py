"""Reads the tar archive that a guest sends, and trusts none of it.

Contents go to a spool file. Names become a tree in memory, whose root is the one member that was asked for. Every other
member must lie in a folder that came before it, so the tree cannot name a path outside its root or behind a link.

tarfile parses each header. Its own reader is not used: that takes an archive cut between two members for a whole one,
and reads extended headers of any size into memory.
"""

from __future__ import annotations

import os
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO

from airlock.copy.names import MAX_DEPTH

_BLOCK = tarfile.BLOCKSIZE
_DISK_BLOCK = 4096
_CHUNK = 256 * 1024
_MAX_NAME = 4096
_MAX_HEADERS = 512 * 1024 * 1024  # bounds the tree in memory, at about a million names
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: "name", tarfile.GNUTYPE_LONGLINK: "linkname"}


class BadArchive(Exception):
    """The message completes "the guest sent …"."""


@dataclass(frozen=True, slots=True)
class File:
    mode: int
    offset: int  # in the spool
    size: int


@dataclass(frozen=True, slots=True)
class Link:
    target: str


@dataclass(frozen=True, slots=True)
class Folder:
    mode: int
    children: dict[str, Node] = field(default_factory=dict)


class Special:
    """A FIFO or a device."""


Node = File | Link | Folder | Special


def read(stream: IO[bytes], spool: IO[bytes], asked: str, room: int) -> Node | None:
    """The member `asked`, which is one name or ".", if the archive holds anything. With its spool, it fits `room`."""
    top = Folder(0)
    for header in _headers(stream):
        folder, name = _locate(top, header.name, asked)
        if isinstance(folder.children.get(name), Folder) or (name == "." and not header.isdir()):
            raise BadArchive(f"{header.name!r} in place of a folder")
        if header.islnk():
            folder.children[name] = twin = _twin(top, header.linkname, asked)
            room = _less(room, twin.size if isinstance(twin, File) else 0)
        else:
            room = _less(room, 2 * header.size)
            folder.children[name] = _node(header, stream, spool)
    if stream.read(tarfile.RECORDSIZE * 2).strip(b"\0"):
        raise BadArchive("more after the end of its archive")
    return top.children.get(asked)


def _less(room: int, size: int) -> int:
    if (left := room - size - _DISK_BLOCK) < 0:
        raise BadArchive("more than the target's disk has room for; free some space, or copy it in parts")
    return left


def chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Exactly `size` bytes."""
    while size:
        if not (chunk := stream.read(min(size, _CHUNK))):
            raise BadArchive("only part of it, or none")
        size -= len(chunk)
        yield chunk


def _take(stream: IO[bytes], size: int) -> bytes:
    return b"".join(chunks(stream, size))


def _headers(stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Each member's header, with its long names filled in. The caller reads the contents that follow it."""
    long_fields: dict[str, str] = {}
    used = 0
    while any(block := _take(stream, _BLOCK)):
        header = _parse(block)
        used += _BLOCK
        if header.type in _LONG_FIELDS:
            used += header.size
            long_fields[_LONG_FIELDS[header.type]] = _long_name(stream, header.size)
        else:
            header.name = long_fields.pop("name", header.name)
            header.linkname = long_fields.pop("linkname", header.linkname)
            yield header
        if used > _MAX_HEADERS:
            raise BadArchive("too many names for one copy; copy it in parts")


def _parse(block: bytes) -> tarfile.TarInfo:
    try:
        header = tarfile.TarInfo.frombuf(block, sys.getfilesystemencoding(), "surrogateescape")
    except tarfile.HeaderError:
        raise BadArchive("something that is not a tar archive") from None
    if header.size < 0:
        raise BadArchive(f"a negative size for {header.name!r}")
    return header


def _long_name(stream: IO[bytes], size: int) -> str:
    if size > _MAX_NAME:
        raise BadArchive(f"a path of more than {_MAX_NAME} bytes")
    return os.fsdecode(_take(stream, size + -size % _BLOCK).partition(b"\0")[0])


def _locate(top: Folder, path: str, asked: str) -> tuple[Folder, str]:
    """The folder of the tree that holds this path, and its name there."""
    names = PurePosixPath(path).parts
    if asked == ".":
        names = (".", *names)
    if path.startswith("/") or ".." in names or names[:1] != (asked,):
        raise BadArchive(f"{path!r}, which was not asked for")
    if len(names) > MAX_DEPTH:
        raise BadArchive(f"folders more than {MAX_DEPTH} deep")
    folder = top
    for name in names[:-1]:
        child = folder.children.get(name)
        if not isinstance(child, Folder):
            raise BadArchive(f"{path!r}, which is in none of its folders")
        folder = child
    return folder, names[-1]


def _twin(top: Folder, path: str, asked: str) -> Node:
    """A hard link becomes a second copy, as with `cp -r`."""
    folder, name = _locate(top, path, asked)
    twin = folder.children.get(name)
    if twin is None or isinstance(twin, Folder):
        raise BadArchive(f"a hard link to {path!r}, which is none of its files")
    return twin


def _node(header: tarfile.TarInfo, stream: IO[bytes], spool: IO[bytes]) -> Node:
    mode = header.mode & 0o777
    if header.isdir():
        return Folder(mode)
    if header.issym():
        return Link(header.linkname)
    if header.isdev():
        return Special()
    if header.type != tarfile.REGTYPE:
        raise BadArchive(f"{header.name!r} in a format that neither GNU tar nor BusyBox would use")
    file = File(mode, spool.tell(), header.size)
    spool.writelines(chunks(stream, file.size))
    _take(stream, -file.size % _BLOCK)
    return file
