"""Atomic, synced writes, versioned documents and locks."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from airlock.library.backend import Failure
from airlock.library.codec import decode, encode

FORMAT = 1

T = TypeVar("T")


def write(path: Path, text: str, mode: int = 0o600) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, mode)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    flush(path.parent)


def update(path: Path, text: str, mode: int = 0o600) -> bool:
    """Write only when that changes the file, and tell whether it did."""
    if path.exists() and path.read_text("utf-8") == text:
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


def render(document: object) -> str:
    return json.dumps({"format": FORMAT, **encode(document)}, sort_keys=True) + "\n"


def save(path: Path, document: object) -> bool:
    return update(path, render(document))


def load(path: Path, kind: type[T]) -> T | None:
    try:
        data = json.loads(path.read_text("utf-8"))
        if data.pop("format") != FORMAT:
            raise Failure(f"{path} was written by a newer Airlock; run site.yml from that release or a later one")
        return decode(kind, data)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise Failure(f"{path} is damaged ({type(error).__name__}); restore it from a backup") from error


@contextmanager
def locked(path: Path) -> Iterator[int]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_CREAT | os.O_RDWR, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()
