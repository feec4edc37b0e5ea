"""Atomic, synced writes, and locks; and documents, which are versioned, type-checked and kept twice.

Each document under /var/lib/airlock has a *spare* beside it: the same bytes, after a line with their SHA-256. `save`
removes the spare before it changes the document, and writes it again afterwards. So a spare that matches its own
checksum holds exactly what Airlock last wrote, and a document that differs from it is damaged, however well it parses.
A document with no spare, as an earlier release or a crash leaves it, is only type-checked.

`load` gives the last good content, from either copy, so that a damaged sandbox can still be stopped and removed.
`check` tells of any damage, and `mend` writes the bad copy again from the good one. Readers take no lock.
"""

import errno
import fcntl
import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from airlock.host import layout
from airlock.library.backend import Failure
from airlock.library.codec import WrongShape, decode, encode

FORMAT = 1
CORRUPT = (errno.EIO, errno.EBADMSG, errno.EUCLEAN)

T = TypeVar("T")


class Damaged(Failure):
    """A stored file cannot be trusted. The message quotes none of it."""

    def __init__(self, path: Path, fault: str, cure: str = "run site.yml to repair it") -> None:
        super().__init__(f"{path} is damaged ({fault}); {cure}")
        self.path, self.fault, self.cure = path, fault, cure


class TooNew(Damaged):
    """Shuts its sandbox as damage does, but is never repaired."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "it is from a newer Airlock", "run site.yml from that release or a later one")


def unless_damaged(read: Callable[[], T]) -> T | None:
    """For a caller that can do without, since `status` and `doctor` tell of the damage."""
    with suppress(Damaged):
        return read()
    return None


def read(path: Path) -> bytes | None:
    """What a failing disk cannot give back reads as a zero byte, and so as damage to this file alone."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno in CORRUPT:
            return b"\0"
        raise


def write(path: Path, content: str | bytes, mode: int = 0o600, owner: tuple[int, int] | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            if owner:
                os.fchown(descriptor, *owner)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    flush(path.parent)


def update(path: Path, text: str, mode: int = 0o600) -> bool:
    """Write only when that changes the file, and tell whether it did."""
    if read(path) == text.encode():
        return False
    write(path, text, mode)
    return True


def flush(path: Path) -> None:
    """Have a file, or a folder's list of names, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_file_system(folder: Path) -> None:
    """Have all of the file system that holds `folder` on disk. It is for what another program has written."""
    import ctypes  # not at the top, since `airlock exec` would wait

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, how: int = fcntl.LOCK_EX) -> Iterator[int]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_CREAT | os.O_RDWR, 0o600)) as file:
        fcntl.flock(file, how)
        yield file.fileno()


# Documents


def render(document: object) -> str:
    return json.dumps({"format": FORMAT, **encode(document)}, sort_keys=True) + "\n"


def exists(path: Path) -> bool:
    """One that was deleted behind Airlock's back still does."""
    return path.exists() or layout.spare(path).exists()


def save(path: Path, document: object) -> bool:
    """Whether that changed it."""
    content = render(document).encode()
    with _writing(path):
        _restore(path)  # first, or a write that fails would leave no good copy
        if changed := read(path) != content:
            _remove_spare(path)
            write(path, content)
        _write_spare(path, content)
    return changed


def remove(path: Path) -> None:
    if exists(path):
        with _writing(path):
            _remove_spare(path)
            path.unlink(missing_ok=True)
            flush(path.parent)


def load(path: Path, kind: type[T]) -> T | None:
    """Raises Damaged only when neither copy is good."""
    content, spare = _copies(path)
    if good := _unsealed(spare):
        return _parse(path, good, kind, is_vouched_for=True)
    if content is None and spare is not None:
        raise Damaged(path, "it is missing")
    return None if content is None else _parse(path, content, kind)


def check(path: Path, kind: type) -> None:
    """Raises Damaged unless both copies are good, or were never written."""
    (content, spare), _ = _copies(path), load(path, kind)
    if spare is None or content == _unsealed(spare):
        return
    if not _unsealed(spare):
        raise Damaged(layout.spare(path), "it does not match its checksum")
    if content is not None:
        with suppress(TooNew):
            _parse(path, content, kind)  # for a closer description
    raise Damaged(path, "it is missing" if content is None else "it is not what Airlock wrote")


def mend(path: Path, kind: type) -> None:
    """Have two good copies. Raises Damaged if there is none."""
    if exists(path):
        with _writing(path):
            load(path, kind)
            _restore(path)
            _write_spare(path, path.read_bytes())


def _parse(path: Path, content: bytes, kind: type[T], is_vouched_for: bool = False) -> T:
    return cast(T, _parsed(path, content, cast(type, kind), is_vouched_for))


@functools.lru_cache(maxsize=16)
def _parsed(path: Path, content: bytes, kind: type, is_vouched_for: bool) -> Any:
    """One operation loads a document dozens of times. Each load reads the file, and equal bytes share one value."""
    try:
        data = decode(dict, json.loads(content))
        version = data.pop("format", None)
        if type(version) is int and version > FORMAT:
            raise TooNew(path)
        if version != FORMAT or not data:
            raise Damaged(path, "it lacks its format or its fields")
        return decode(kind, data)
    except WrongShape as error:
        # What an Airlock wrote, and this one cannot read, has fields of a later release.
        raise (TooNew(path) if is_vouched_for else Damaged(path, str(error))) from None
    except (ValueError, RecursionError):
        raise Damaged(path, "it is cut short, unreadable or not JSON" if content else "it is empty") from None


def _copies(path: Path) -> tuple[bytes | None, bytes | None]:
    """The document and its spare as of one moment, whatever a writer is doing."""
    spare = read(layout.spare(path))
    while True:
        content, again = read(path), read(layout.spare(path))
        if again == spare:
            return content, spare
        spare = again


def _sealed(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode() + b"\n" + content


def _unsealed(spare: bytes | None) -> bytes | None:
    content = spare and spare.partition(b"\n")[2]
    return content if content and _sealed(content) == spare else None


def _restore(path: Path) -> None:
    if (good := _unsealed(read(layout.spare(path)))) and good != read(path):
        write(path, good)


def _has_spare(path: Path) -> bool:
    """What lies under /run is made anew at each start."""
    return path.is_relative_to(layout.STATE)


def _write_spare(path: Path, content: bytes) -> None:
    if _has_spare(path) and read(layout.spare(path)) != _sealed(content):
        with suppress(OSError):  # on a full disk, the document alone will do
            write(layout.spare(path), _sealed(content))


def _remove_spare(path: Path) -> None:
    if layout.spare(path).exists():
        layout.spare(path).unlink()
        flush(path.parent)


def _writing(path: Path) -> AbstractContextManager[object]:
    return locked(path.with_name(".spares.lock")) if _has_spare(path) else nullcontext()
